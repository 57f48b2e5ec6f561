//! The account's things, in the types that Joiner reads them as.

use joiner_controllers::interruption::InstanceStatus;
use joiner_core::catalog::{NetworkFacts, TypeFacts};
use joiner_core::launch::{self, InstancePlacement, InstanceState};
use joiner_core::nodeclass::Image;
use joiner_core::records::maintenance::ScheduledEvent;

use super::catalog::{InstanceType, subnet_id};
use super::{Instance, State};
use crate::clock::{seconds, timestamp};
use crate::random::hash;

pub(super) fn instance(instance: &Instance) -> launch::Instance {
    launch::Instance {
        id: instance.id.clone(),
        instance_type: instance.instance_type().into(),
        zone: instance.zone.clone(),
        image_id: instance.image.clone(),
        state: match instance.state {
            State::Running => InstanceState::Running,
            State::Stopping => InstanceState::Stopping,
            State::Stopped => InstanceState::Stopped,
            State::ShuttingDown => InstanceState::ShuttingDown,
            State::Terminated => InstanceState::Terminated,
        },
        launched_at: Some(timestamp(seconds(instance.launched.as_secs()))),
        tags: instance.tags.clone(),
        placement: InstancePlacement {
            subnet: Some(subnet_id(&instance.zone)),
            security_groups: instance.security_groups.iter().cloned().collect(),
            is_spot: instance.is_spot,
            ..InstancePlacement::default()
        },
    }
}

pub(super) fn trouble(instance: &Instance) -> Option<(String, InstanceStatus)> {
    let retirement = instance.retires_at.map(|time| ScheduledEvent {
        code: "instance-retirement".into(),
        description: "The instance is running on degraded hardware".into(),
        not_before: Some(timestamp(seconds(time.as_secs()))),
    });
    let status = InstanceStatus {
        instance_failed_since: instance.check_failed_since.map(|time| timestamp(seconds(time.as_secs()))),
        system_failed_since: None,
        events: retirement.into_iter().collect(),
    };
    (instance.is_running() && status != InstanceStatus::default()).then(|| (instance.id.clone(), status))
}

pub(super) fn instance_type(hardware: InstanceType) -> TypeFacts {
    TypeFacts {
        name: hardware.name,
        architecture: "amd64".into(),
        vcpus: hardware.vcpus,
        memory_mib: hardware.memory_mib,
        cpu_manufacturer: "AMD".into(),
        clock_mhz: 3600,
        hypervisor: "nitro".into(),
        on_demand: true,
        spot: true,
        ebs_mbps: 10_000,
        ebs_attachments: 27,
        shares_attachments: true,
        network: NetworkFacts {
            card_interfaces: vec![hardware.interfaces],
            ipv4_per_interface: hardware.addresses_per_interface,
            baseline_mbps: 390 * hardware.vcpus,
            performance: "Up to 12.5 Gigabit".into(),
            ..NetworkFacts::default()
        },
        ..TypeFacts::default()
    }
}

/// The image that an SSM parameter names. Only Amazon Linux 2023 for x86 is published.
pub(super) fn image(parameter: &str, release: u32) -> Option<Image> {
    let release = if parameter.contains("recommended") { release } else { 0 };
    parameter.contains("amazon-linux-2023/x86_64/standard").then(|| Image {
        id: format!("ami-{:08x}", hash(&format!("{parameter}{release}")) as u32),
        architecture: "amd64".into(),
        ..Image::default()
    })
}
