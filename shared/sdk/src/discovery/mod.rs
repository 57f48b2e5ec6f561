//! Reads of what the account and region have. Each returns every page or an error, never a part.

mod images;
mod instance_profile;
mod instance_types;
mod network;
mod placement_groups;
mod prices;
mod reservations;
mod zonal_shifts;

use aws_sdk_ec2::types::Filter;
use joiner_core::nodeclass::Query;

use crate::client::filter;

/// The largest page that most of EC2's describe calls give.
const PAGE: i32 = 1000;

fn filters(query: &Query) -> Vec<Filter> {
    query.filters.iter().map(|wanted| filter(&wanted.name, [&wanted.value])).collect()
}

/// Kubernetes' name for an EC2 architecture, if a node can have it.
fn architecture(ec2_name: &str) -> Option<&'static str> {
    match ec2_name {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}

fn count(reported: Option<impl TryInto<u32>>) -> u32 {
    reported.and_then(|number| number.try_into().ok()).unwrap_or(0)
}
