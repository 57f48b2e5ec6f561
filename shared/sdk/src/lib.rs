//! [`Cloud`](joiner_cloud::Cloud) through the AWS SDK.
//!
//! A crate and not a feature: Cargo would turn a feature on for the CLI too, and the EC2 SDK takes ten minutes to compile.

mod access;
mod account;
mod client;
mod cloud;
mod discovery;
mod dry_run;
mod eks;
mod error;
mod fleet;
mod http;
mod instances;
mod journal;
mod leftovers;
mod lookup;
mod queue;
mod remote_write;
mod status;
mod templates;

pub use client::Aws;
pub use eks::ClusterToken;
