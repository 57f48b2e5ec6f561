//! Questions about a single pod: its state, what it tolerates and what it asks for.

mod cost;
mod predicates;
mod protection;
mod requests;
mod state;
mod tolerations;
mod volumes;

pub(crate) use cost::disruption_cost;
pub use cost::priority;
pub use predicates::*;
pub use protection::*;
pub use requests::{default_requests_to_limits, requests};
pub use state::{grace_seconds, is_unready};
pub use tolerations::tolerates;
pub use volumes::volume_claims;

#[cfg(test)]
mod tests;
