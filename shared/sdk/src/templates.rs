//! Making sure that a launch template exists.

use aws_sdk_ec2::types::{
    CapacityReservationPreference, CapacityReservationTarget, ConnectionTrackingSpecificationRequest,
    LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateCapacityReservationSpecificationRequest,
    LaunchTemplateCpuOptionsRequest, LaunchTemplateEbsBlockDeviceRequest, LaunchTemplateEnclaveOptionsRequest,
    LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMarketOptionsRequest,
    LaunchTemplateInstanceMetadataOptionsRequest, LaunchTemplateInstanceMetadataTagsState,
    LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, LaunchTemplatePlacementRequest,
    LaunchTemplateTagSpecificationRequest, LaunchTemplatesMonitoringRequest, MarketType, RequestLaunchTemplateData,
    ResourceType, TagSpecification,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use joiner_core::api::MetadataOptions;
use joiner_core::launch::{Interface, Market, Placement, Template, Volume};

use crate::client::Aws;
use crate::error::failed;
use crate::instances::ec2_tags;
use joiner_cloud::Result;

impl Aws {
    pub(crate) async fn ensure_template(&self, template: &Template) -> Result<()> {
        let name = template.name();
        let described = self.ec2.describe_launch_templates().launch_template_names(&name).send().await;
        match described.map_err(failed("DescribeLaunchTemplates")) {
            Ok(described) if !described.launch_templates().is_empty() => return Ok(()),
            Err(error) if !error.is("InvalidLaunchTemplateName.NotFoundException") => return Err(error),
            _ => {}
        }
        let tags = TagSpecification::builder().resource_type(ResourceType::LaunchTemplate);
        let request = (self.ec2.create_launch_template().launch_template_name(&name))
            .launch_template_data(data(template))
            .tag_specifications(tags.set_tags(Some(ec2_tags(&template.tags))).build());
        match request.send().await.map_err(failed("CreateLaunchTemplate")) {
            Ok(_) => tracing::info!(template = name, image = template.image, "created a launch template"),
            Err(error) if error.is("InvalidLaunchTemplateName.AlreadyExistsException") => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn data(template: &Template) -> RequestLaunchTemplateData {
    let profile = |name| LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(name).build();
    let cpu = |nested: &str| LaunchTemplateCpuOptionsRequest::builder().nested_virtualization(nested.into()).build();
    let interfaces = template.interfaces.iter().map(|it| interface(it, &template.security_groups));
    let user_data = Some(&template.user_data).filter(|text| !text.is_empty());
    let tagged = [ResourceType::NetworkInterface]
        .into_iter()
        .chain((template.market == Market::Spot).then_some(ResourceType::SpotInstancesRequest))
        .map(|resource| LaunchTemplateTagSpecificationRequest::builder().resource_type(resource))
        .map(|tags| tags.set_tags(Some(ec2_tags(&template.tags))).build());
    let volumes: Vec<_> = template.volumes.iter().map(volume).collect();
    RequestLaunchTemplateData::builder()
        .image_id(&template.image)
        .set_iam_instance_profile(template.instance_profile.as_ref().map(profile))
        .set_user_data(user_data.map(|text| BASE64_STANDARD.encode(text)))
        .set_block_device_mappings((!volumes.is_empty()).then_some(volumes))
        .metadata_options(metadata_options(&template.metadata_options))
        .monitoring(LaunchTemplatesMonitoringRequest::builder().enabled(template.detailed_monitoring).build())
        .set_cpu_options(template.nested_virtualization.as_deref().map(cpu))
        .enclave_options(LaunchTemplateEnclaveOptionsRequest::builder().enabled(template.enclaves).build())
        .placement(placement(&template.placement))
        .set_network_interfaces(Some(interfaces.collect()))
        .capacity_reservation_specification(reservation(template))
        .set_instance_market_options(market_options(template.market))
        .set_tag_specifications(Some(tagged.collect()))
        .build()
}

fn volume(volume: &Volume) -> LaunchTemplateBlockDeviceMappingRequest {
    let ebs = volume.ebs.as_ref().map(|ebs| {
        LaunchTemplateEbsBlockDeviceRequest::builder()
            .set_volume_size(volume.size_gib)
            .set_volume_type(ebs.volume_type.as_deref().map(Into::into))
            .set_iops(ebs.iops.map(saturated))
            .set_throughput(ebs.throughput.map(saturated))
            .set_encrypted(ebs.encrypted)
            .set_kms_key_id(ebs.kms_key_id.clone())
            .set_snapshot_id(ebs.snapshot_id.clone())
            .set_delete_on_termination(ebs.delete_on_termination)
            .set_volume_initialization_rate(ebs.volume_initialization_rate)
            .build()
    });
    LaunchTemplateBlockDeviceMappingRequest::builder().set_device_name(volume.device.clone()).set_ebs(ebs).build()
}

fn metadata_options(options: &MetadataOptions) -> LaunchTemplateInstanceMetadataOptionsRequest {
    LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .set_http_endpoint(options.http_endpoint.as_deref().map(Into::into))
        .set_http_protocol_ipv6(options.http_protocol_ipv6.as_deref().map(Into::into))
        .set_http_put_response_hop_limit(options.http_put_response_hop_limit.map(saturated))
        .set_http_tokens(options.http_tokens.as_deref().map(Into::into))
        // With this on, EC2 refuses tag keys that contain a slash, as the cluster's do.
        .instance_metadata_tags(LaunchTemplateInstanceMetadataTagsState::Disabled)
        .build()
}

fn placement(placement: &Placement) -> LaunchTemplatePlacementRequest {
    LaunchTemplatePlacementRequest::builder()
        .tenancy(placement.tenancy.into())
        .set_group_id(placement.group_id.clone())
        .set_partition_number(placement.partition)
        .build()
}

fn interface(interface: &Interface, groups: &[String]) -> LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
    let tracking = interface.connection_tracking.as_ref().map(|tracking| {
        ConnectionTrackingSpecificationRequest::builder()
            .set_tcp_established_timeout(tracking.tcp_established_timeout)
            .set_udp_stream_timeout(tracking.udp_stream_timeout)
            .set_udp_timeout(tracking.udp_timeout)
            .build()
    });
    LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .network_card_index(interface.card)
        .device_index(interface.device)
        .set_interface_type(interface.kind.clone())
        .set_groups(Some(groups.to_vec()))
        .delete_on_termination(true)
        .set_associate_public_ip_address(interface.public_address)
        .set_ipv4_prefix_count(interface.ipv4_prefixes)
        .set_ipv6_prefix_count(interface.ipv6_prefixes)
        .set_ipv6_address_count(interface.ipv6.then_some(1))
        .set_primary_ipv6(interface.ipv6.then_some(true))
        .set_connection_tracking_specification(tracking)
        .build()
}

fn reservation(template: &Template) -> LaunchTemplateCapacityReservationSpecificationRequest {
    let specification = LaunchTemplateCapacityReservationSpecificationRequest::builder();
    match &template.reservation {
        Some(id) => specification
            .capacity_reservation_preference(CapacityReservationPreference::CapacityReservationsOnly)
            .capacity_reservation_target(CapacityReservationTarget::builder().capacity_reservation_id(id).build()),
        None if template.fills_open_reservations => {
            specification.capacity_reservation_preference(CapacityReservationPreference::Open)
        }
        // Or EC2 would fill an open reservation that Joiner's counts know nothing of.
        None => specification.capacity_reservation_preference(CapacityReservationPreference::None),
    }
    .build()
}

fn market_options(market: Market) -> Option<LaunchTemplateInstanceMarketOptionsRequest> {
    let market_type = match market {
        Market::CapacityBlock => MarketType::CapacityBlock,
        Market::InterruptibleReservation => MarketType::InterruptibleCapacityReservation,
        Market::OnDemand | Market::Spot | Market::Reservation => return None,
    };
    Some(LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(market_type).build())
}

/// EC2 then names the value that is out of range.
fn saturated(number: i64) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}
