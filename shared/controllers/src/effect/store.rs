//! Changes to Joiner's own ConfigMaps. Each applies to whatever is stored at the time, so concurrent writers lose
//! nothing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use joiner_core::account::Account;
use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::{
    Catalog, EmptyAnswer, ObservedMemory, Shortages, Source, TypeFacts, ZonalPrices, ZonalShift, Zone,
};
use joiner_core::config::Config;
use joiner_core::journal::Progress;
use joiner_core::nodeclass::{DryRun, Ledger, Occasion, Reads};
use joiner_core::records::preview::Preview;
use joiner_core::snapshot::History;

#[derive(Clone, Debug, PartialEq)]
pub enum Store {
    /// Merged with the stored shortages.
    Shortages(Shortages),
    /// Merged with the stored memory sizes.
    ObservedMemory(ObservedMemory),
    History {
        before: History,
        after: History,
    },
    Catalog(CatalogUpdate),
    Ledger(Box<LedgerUpdate>),
    Preview(PreviewUpdate),
    Progress(Progress),
    Account(Box<Account>),
    /// The stack's settings, published for the CLI.
    Settings(Config),
}

#[derive(Clone, Debug, PartialEq)]
pub enum CatalogUpdate {
    /// What was read from the catalog's sources. `None` stands for a source that failed, which keeps its last answer.
    Refresh {
        region: String,
        answers: Vec<(Source, Option<CatalogAnswer>)>,
    },
    ReservationCounts(BTreeMap<String, u32>),
    /// `None` if they could not be read.
    ZonalShifts(Option<Vec<ZonalShift>>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum CatalogAnswer {
    InstanceTypes(Vec<Zone>, Vec<TypeFacts>, BTreeMap<String, BTreeSet<String>>),
    OnDemandPrices(BTreeMap<String, f64>),
    SpotPrices(ZonalPrices),
}

impl CatalogAnswer {
    pub(crate) fn apply(self, catalog: &mut Catalog, now: Timestamp) -> Result<(), EmptyAnswer> {
        match self {
            Self::InstanceTypes(zones, types, offered) => catalog.refresh_types(zones, types, offered, now),
            Self::OnDemandPrices(prices) => catalog.refresh_on_demand(prices, now),
            Self::SpotPrices(prices) => catalog.refresh_spot(prices, now),
        }
    }
}

impl CatalogUpdate {
    pub fn apply(&self, catalog: &mut Catalog, now: Timestamp) {
        match self.clone() {
            Self::Refresh { region, answers } => {
                catalog.region = region;
                for (source, answer) in answers {
                    if answer.is_none_or(|answer| answer.apply(catalog, now).is_err()) {
                        catalog.refresh_failed(source, now);
                    }
                }
            }
            Self::ReservationCounts(counts) => catalog.set_reservation_counts(counts),
            Self::ZonalShifts(shifts) => _ = catalog.refresh_shifts(shifts.as_deref(), now),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum LedgerUpdate {
    Reads(EC2NodeClass, Reads, Occasion),
    DryRun(EC2NodeClass, DryRun),
    /// The IDs of the launch templates and instance profiles that nothing needs, and all the classes.
    Tidying(BTreeSet<String>, Vec<EC2NodeClass>),
}

impl LedgerUpdate {
    pub fn apply(&self, ledger: &mut Ledger, now: Timestamp) {
        match self {
            Self::Reads(class, reads, occasion) => ledger.note_reads(class, *reads, occasion),
            Self::DryRun(class, outcome) => ledger.note_dry_run(class, outcome.clone(), now),
            Self::Tidying(spare, classes) => ledger.note_tidying(spare.clone(), classes, now),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum PreviewUpdate {
    Classes(Vec<EC2NodeClass>),
    Drifts(BTreeMap<String, String>),
}

impl PreviewUpdate {
    pub fn apply(&self, preview: &mut Preview) {
        match self {
            Self::Classes(classes) => preview.set_classes(classes),
            Self::Drifts(drifts) => preview.drifts.clone_from(drifts),
        }
    }
}
