//! The source of the time, which the simulator replaces.

use std::sync::Arc;

use jiff::Timestamp;

/// Wall time. The simulator supplies its own clock, so code that it runs never calls [`Timestamp::now`].
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn system() -> Self {
        Self::new(Timestamp::now)
    }

    pub fn now(&self) -> Timestamp {
        (self.0)()
    }
}
