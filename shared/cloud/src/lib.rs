//! Joiner's calls to AWS. The feature `sdk` adds the real implementation; the simulator has its own.

mod answers;
mod error;
mod interface;
#[cfg(feature = "sdk")]
mod sdk;

pub use answers::{Doubt, Found, Lookup};
pub use error::{CloudError, Result};
pub use interface::Cloud;
#[cfg(feature = "sdk")]
pub use sdk::{Aws, ClusterToken};
