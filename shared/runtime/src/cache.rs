//! What a process keeps between invocations. No decision needs it: a cold start comes to the same result.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use jiff::Timestamp;
use joiner_cluster::{Decoded, ObjectCache};
use joiner_controllers::disruption::Placements;
use joiner_controllers::supply;
use joiner_core::catalog::Catalog;
use joiner_core::metrics::Sample;
use tokio::sync::Mutex;

use crate::journal::Journal;
use crate::recent::RecentLines;

#[derive(Default)]
pub(crate) struct Cache {
    pub objects: Mutex<ObjectCache>,
    pub placements: Mutex<Placements>,
    pub catalog: Decoded<Catalog>,
    pub supply: Rc<supply::Cache>,
    pub logged: RefCell<RecentLines>,
    pub journal: RefCell<Journal>,
    /// For Prometheus: the samples that have yet to be added to the totals, and the series that were last sent.
    pub unsaved_samples: RefCell<Vec<Sample>>,
    pub sent_series: RefCell<HashSet<Box<str>>>,
    /// When the last delayed wake-up that this process sent to its own queue falls due.
    pub next_wake_up: Cell<Timestamp>,
}
