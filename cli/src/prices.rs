//! The catalog that subcommands work from, and the `--prices` flag that they share.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::Timestamp;
use joiner_core::catalog::Catalog;
use joiner_core::text::nearest;

use crate::aws::{Aws, Sources};
use crate::cluster::{NO_CATALOG, block_on};
use crate::files::read_text;
use crate::output::on_one_line;

/// A file with every type in every zone of a region takes well under one MiB.
const MAX_FILE_MIB: usize = 32;
const UNKNOWN_TYPES_NAMED: usize = 5;
const TIME_FOR_AWS: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub(crate) struct PriceOptions {
    /// Offer exactly the rows of this file, in place of estimated prices
    ///
    /// Its columns are instance_type, zone, capacity_type (on-demand or spot) and usd_per_hour.
    #[arg(long, value_name = "CSV")]
    prices: Option<PathBuf>,
}

impl PriceOptions {
    pub(crate) fn has_file(&self) -> bool {
        self.prices.is_some()
    }

    /// Without a cluster's catalog, the built-in one serves.
    pub(crate) fn catalog(&self, cached: Option<Catalog>, notes: &mut Vec<String>) -> Result<Catalog> {
        let catalog = cached.filter(|catalog| !catalog.is_empty()).unwrap_or_else(Catalog::built_in);
        let Some(path) = &self.prices else { return Ok(catalog) };
        let catalog = priced_by(catalog, path).with_context(|| format!("reading {}", path.display()))?;
        let unknown = catalog.unknown_types();
        let known = || catalog.type_names();
        let named = unknown.iter().take(UNKNOWN_TYPES_NAMED);
        let named =
            named.map(|name| format!("{name:?} (the nearest is {})", nearest(name, known()).unwrap_or_default()));
        if !unknown.is_empty() {
            let (path, count) = (path.display(), unknown.len());
            notes.push(format!("{path}: skipped {count} unknown instance type(s), such as {}", named.format(", ")));
        }
        Ok(catalog)
    }
}

/// Leaves the catalog as it is, with a note, where the user has no credentials or AWS does not answer.
pub(crate) fn read_from_aws(catalog: &mut Catalog, notes: &mut Vec<String>) {
    let (region, now) = (catalog.region.clone(), Timestamp::now());
    let read = async {
        let aws = Aws::new(Some(&region), None, Sources::NotTheInstance).await?;
        tokio::try_join!(aws.on_demand_prices(), aws.spot_prices(now))
    };
    let priced = block_on(async {
        let (on_demand, spot) = tokio::time::timeout(TIME_FOR_AWS, read).await.context("AWS took too long")??;
        let mut priced = catalog.clone();
        priced.refresh_on_demand(on_demand, now)?;
        priced.refresh_spot(spot, now)?;
        Ok(priced)
    });
    match priced {
        Ok(priced) => {
            *catalog = priced;
            notes.retain(|note| note != NO_CATALOG);
            notes.push(format!("prices are AWS's own for {region}, without your discounts"));
        }
        Err(error) => notes.push(format!("cannot read AWS's prices: {}", on_one_line(&format!("{error:#}")))),
    }
}

fn priced_by(catalog: Catalog, path: &Path) -> Result<Catalog> {
    Ok(catalog.with_price_file(&read_text(File::open(path)?, MAX_FILE_MIB)?)?)
}
