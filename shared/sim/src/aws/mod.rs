//! The AWS account: EC2, SQS, and the Lambda service that runs Joiner's functions.

mod catalog;
mod cloud;
mod describe;
mod ec2;
mod fleet;
pub(crate) mod lambda;
mod sqs;
mod warm;

pub use self::catalog::ZONES;
pub(crate) use self::catalog::{REGION, zone_id};
pub(crate) use self::ec2::Ec2;
pub use self::ec2::{Instance, Shortage, State};
pub(crate) use self::lambda::Lambda;
pub use self::lambda::Usage;
pub(crate) use self::sqs::Sqs;
