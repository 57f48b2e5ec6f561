//! Turns pending pods into NodeClaims, and NodeClaims into instances.

mod adoption;
mod ended;
mod events;
mod fence;
mod line;

pub(crate) use adoption::may_be_for;
pub use adoption::{Adoption, adopt, awaits_adoption};
pub use ended::EndedInstance;
pub use events::WaitingPods;
pub use fence::{fence, is_late};
pub use line::{Line, Turns};
