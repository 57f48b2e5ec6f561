//! The catalog that subcommands work from, and the `--prices` flag that they share.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use joiner_core::catalog::Catalog;

use crate::files::read_text;

/// A file with every type in every zone of a region takes well under one MiB.
const MAX_FILE_MIB: usize = 32;
const UNKNOWN_TYPES_NAMED: usize = 5;

#[derive(clap::Args)]
pub(crate) struct PriceOptions {
    /// Offer exactly the rows of this file, in place of estimated prices
    ///
    /// Its columns are instance_type, zone, capacity_type (on-demand or spot) and usd_per_hour.
    #[arg(long, value_name = "CSV")]
    prices: Option<PathBuf>,
}

impl PriceOptions {
    /// Without a cluster's catalog, the built-in one serves.
    pub(crate) fn catalog(&self, cached: Option<Catalog>) -> Result<Catalog> {
        let catalog = cached.filter(|catalog| !catalog.is_empty()).unwrap_or_else(Catalog::built_in);
        let Some(path) = &self.prices else { return Ok(catalog) };
        let catalog = priced_by(catalog, path).with_context(|| format!("reading {}", path.display()))?;
        let unknown = catalog.unknown_types();
        if !unknown.is_empty() {
            let named = &unknown[..unknown.len().min(UNKNOWN_TYPES_NAMED)];
            let (path, count) = (path.display(), unknown.len());
            eprintln!("warning: {path}: skipped {count} unknown instance type(s), such as {named:?}");
        }
        Ok(catalog)
    }
}

fn priced_by(catalog: Catalog, path: &Path) -> Result<Catalog> {
    Ok(catalog.with_price_file(&read_text(File::open(path)?, MAX_FILE_MIB)?)?)
}
