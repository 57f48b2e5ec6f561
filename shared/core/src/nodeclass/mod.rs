//! An EC2NodeClass's status: what to ask AWS for, and what its answers mean. Also what the class leaves there.

mod dry_run;
pub mod finalizer;
mod images;
mod ledger;
mod leftovers;
mod profile;
mod revision;
mod selectors;
mod status;
mod validation;

pub use dry_run::DryRun;
pub use images::{FoundImages, Image, ImageParameter, image_parameters};
pub use ledger::{ClassSettings, Ledger, Occasion, Reads};
pub use leftovers::{Needs, StoredProfile, StoredTemplate};
pub use profile::{ManagedProfile, ProfileSource, profile_source};
pub use revision::{in_effect, uses_last_resolved};
pub use selectors::{Filter, Query, image_queries, reservation_queries, security_group_queries, subnet_queries};
pub use status::{Assessment, Findings, Read, ReadFailure, assess};
pub use validation::{InvalidNodeClass, validate, validate_expressions, validate_in};

use crate::api::EC2NodeClass;

/// Whether the condition is true of the present spec.
fn is_true_now(class: &EC2NodeClass, condition: &str) -> bool {
    class.condition(condition).is_some_and(|it| it.is_true() && it.is_current(class.metadata.generation))
}

#[cfg(test)]
mod tests;
