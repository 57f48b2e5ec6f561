//! What a process keeps between invocations. It only saves time: a cold start comes to the same result.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use jiff::Timestamp;
use joiner_cluster::{Decoded, ObjectCache};
use joiner_controllers::disruption::Placements;
use joiner_controllers::supply;
use joiner_core::catalog::Catalog;
use tokio::sync::Mutex;

use crate::recent::RecentLines;

#[derive(Default)]
pub(crate) struct Cache {
    pub objects: Mutex<ObjectCache>,
    pub placements: Mutex<Placements>,
    pub catalog: Decoded<Catalog>,
    pub supply: Rc<supply::Cache>,
    pub logged: RefCell<RecentLines>,
    /// When the last delayed wake-up that this process sent to its own queue falls due.
    pub next_wake_up: Cell<Timestamp>,
}
