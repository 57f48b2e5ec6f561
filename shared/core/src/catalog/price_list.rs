//! Where AWS serves a region's on-demand prices. Credentials are good only within their partition.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriceList {
    /// The region of the Pricing API's endpoint.
    pub served_from: &'static str,
    /// A product's price is taken in the first of these that it has.
    pub currencies: &'static [&'static str],
}

impl PriceList {
    /// `None` in a partition that has no Pricing API.
    pub fn of(region: &str) -> Option<Self> {
        let mut parts = region.split('-');
        let (served_from, currencies): (_, &[_]) = match (parts.next()?, parts.next()?) {
            ("us", "gov") => return None,
            ("us", "iso") => ("us-iso-east-1", &["USD"]),
            ("us", "isob") => ("us-isob-east-1", &["USD"]),
            ("us", "isof") => ("us-isof-south-1", &["USD"]),
            ("eu", "isoe") => ("eu-isoe-west-1", &["USD"]),
            ("eusc", _) => ("eusc-de-east-1", &["EUR", "USD"]),
            ("cn", _) => ("cn-northwest-1", &["CNY"]),
            ("ap", _) => ("ap-south-1", &["USD"]),
            ("eu", _) => ("eu-central-1", &["USD"]),
            _ => ("us-east-1", &["USD"]),
        };
        Some(Self { served_from, currencies })
    }

    /// For `GetProducts`: the fields and values that select Linux's virtual machines, and then its bare metal.
    pub fn filters(region: &str) -> [[(&str, &str); 7]; 2] {
        [("Shared", "Compute Instance"), ("Dedicated", "Compute Instance (bare metal)")].map(|(tenancy, family)| {
            [
                ("regionCode", region),
                ("operatingSystem", "Linux"),
                ("preInstalledSw", "NA"),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
                ("tenancy", tenancy),
                ("productFamily", family),
            ]
        })
    }

    /// The instance type and hourly price in one product of the list, if it has both.
    pub fn price_in(self, product: &str) -> Option<(String, f64)> {
        self.currencies.iter().find_map(|currency| product_price(product, currency))
    }
}

fn product_price(product: &str, currency: &str) -> Option<(String, f64)> {
    let product: Value = serde_json::from_str(product).ok()?;
    let price = product["terms"]["OnDemand"]
        .as_object()?
        .values()
        .filter_map(|term| term["priceDimensions"].as_object())
        .flat_map(|dimensions| dimensions.values())
        .filter_map(|dimension| dimension["pricePerUnit"][currency].as_str()?.parse().ok())
        .find(|price| *price > 0.0)?;
    Some((product["product"]["attributes"]["instanceType"].as_str()?.into(), price))
}

#[cfg(test)]
mod tests;
