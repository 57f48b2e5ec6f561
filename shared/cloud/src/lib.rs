//! Joiner's calls to AWS, as a trait. `joiner-sdk` has the real implementation, and the simulator its own.

mod answers;
mod error;
mod interface;
mod prometheus;

pub use answers::{Doubt, Found, Lookup};
pub use error::{CloudError, Result};
pub use interface::Cloud;
pub use prometheus::Prometheus;
