//! Asking AWS what a node class selects.

use futures::future::OptionFuture;
use joiner_core::api::EC2NodeClass;
use joiner_core::nodeclass::{self, Findings, ProfileSource, Read, Reads};

use crate::Invocation;

/// Changes nothing in AWS, and so leaves out the instance profile.
pub(crate) async fn selections(invocation: &Invocation, class: &EC2NodeClass, reads: Reads) -> Findings {
    let (cloud, spec) = (&invocation.cloud, &class.spec);
    let (subnets, security_groups, images, reservations, placement_group) = futures::join!(
        read(reads.subnets, async { cloud.subnets(&nodeclass::subnet_queries(spec)).await }),
        read(reads.others, async { cloud.security_groups(&nodeclass::security_group_queries(spec)).await }),
        read(reads.images, cloud.images(spec, &invocation.details.version)),
        read(reads.others, async { cloud.reservations(&nodeclass::reservation_queries(spec)).await }),
        read(reads.others, async {
            match &spec.placement_group_selector {
                Some(selector) => cloud.placement_group(selector).await,
                None => Ok(None),
            }
        }),
    );
    Findings { subnets, security_groups, images, reservations, placement_group, instance_profile: None }
}

/// Also makes a profile for the class's role, if it has none.
pub(super) async fn everything(invocation: &Invocation, class: &EC2NodeClass, reads: Reads) -> Findings {
    let cloud = &invocation.cloud;
    let profile = async {
        match nodeclass::profile_source(class, cloud.cluster_name(), cloud.region()) {
            // IAM cannot be reached from there.
            Some(ProfileSource::Existing(name)) if invocation.settings.config.isolated_vpc => Ok(Some(name)),
            Some(source) => cloud.ensure_instance_profile(&source).await,
            None => Ok(None),
        }
    };
    let (findings, instance_profile) =
        futures::join!(selections(invocation, class, reads), read(reads.others, profile));
    Findings { instance_profile, ..findings }
}

async fn read<T>(is_due: bool, call: impl Future<Output = joiner_cloud::Result<T>>) -> Option<Read<T>> {
    OptionFuture::from(is_due.then_some(call)).await.map(|answer| answer.map_err(Into::into))
}
