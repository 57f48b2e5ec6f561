//! Results of EC2 calls that can be inconclusive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use joiner_core::launch::Instance;

use crate::error::CloudError;

/// Whether EC2 knew an instance. For some minutes after a launch, `No` can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Yes,
    No,
}

/// Raised once any try of a call, the SDK's own retries included, has failed in a way that may hide an instance.
#[derive(Clone, Debug, Default)]
pub struct Doubt(Arc<AtomicBool>);

impl Doubt {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Lookup {
    /// By ID, recently terminated ones included.
    pub found: BTreeMap<String, Instance>,
    /// Why some zone gave no answer.
    pub error: Option<CloudError>,
    /// Whether EC2 gave a full listing, so that an instance which is not in it is gone.
    pub is_complete: bool,
}

impl Lookup {
    /// `None` if EC2 gave no answer for the instance, and `Some(None)` if a complete listing lacks it.
    pub fn answer(&self, instance_id: &str) -> Option<Option<&Instance>> {
        let found = self.found.get(instance_id);
        (found.is_some() || self.is_complete).then_some(found)
    }
}
