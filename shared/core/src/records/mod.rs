//! What Joiner stores on Kubernetes objects, under the [`crate::keys`].

pub mod hold;
pub mod interruption;
pub mod moves;
pub mod placement_group;
pub mod planned_shapes;
pub mod pool_backoff;
pub mod surge;
