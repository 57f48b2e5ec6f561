//! Whether plans are made from real and recent prices.

use jiff::{SignedDuration, Timestamp};
use joiner_core::catalog::Source;

use super::facts::{Facts, Read, known};
use super::finding::Finding;

/// Each source is read at least every 12 hours, and every 10 minutes while it fails.
const STALE_AFTER: SignedDuration = SignedDuration::from_hours(24);

pub(super) fn check(facts: &Facts, now: Timestamp) -> Read<Vec<Finding>> {
    let remedy = |action: &str| {
        format!("See housekeeping's log for \"refreshing the catalog\". It needs {action}, and a route to that API.")
    };
    let Some(catalog) = known(&facts.catalog)?.as_ref().filter(|catalog| !catalog.is_empty()) else {
        let message = "There is no catalog of instance types, so nothing can launch";
        return Ok(vec![Finding::problem(message, remedy("ec2:DescribeInstanceTypes"))]);
    };
    let reads_price_list = known(&facts.config)?.reads_price_list(&catalog.region);
    let sources = [
        (Source::InstanceTypes, "Instance types", "ec2:DescribeInstanceTypes"),
        (Source::OnDemandPrices, "On-demand prices", "pricing:GetProducts"),
        (Source::SpotPrices, "Spot prices", "ec2:DescribeSpotPriceHistory"),
    ];
    let judge = |(source, what, action)| {
        let is_price_list = source == Source::OnDemandPrices;
        match catalog.last_read(source) {
            _ if is_price_list && !reads_price_list => catalog.prices_are_estimates().then(|| {
                Finding::warning(
                    "On-demand prices are estimates, since the stack does not use the Pricing API",
                    "State real prices with NodeOverlays; see docs/reference/prices.md.",
                )
            }),
            _ if is_price_list && catalog.prices_are_estimates() => {
                Some(Finding::problem("On-demand prices are estimates, since none has been read", remedy(action)))
            }
            Some(time) if now.duration_since(time) > STALE_AFTER => {
                Some(Finding::problem(format!("{what} are stale: last read at {time:.0}"), remedy(action)))
            }
            Some(_) => None,
            None => Some(Finding::warning(format!("{what} have no recorded reading"), remedy(action))),
        }
    };
    Ok(sources.into_iter().filter_map(judge).collect())
}
