//! Asking EC2 whether a launch would be allowed.

use aws_sdk_ec2::types::{
    InstanceNetworkInterfaceSpecification, LaunchTemplateSpecification, ResourceType, TagSpecification,
};
use joiner_core::launch::{FleetRequest, Prepared, Template};

use crate::client::Aws;
use crate::error::failed;
use crate::instances::ec2_tags;
use joiner_cloud::Result;

impl Aws {
    pub(crate) async fn dry_run(&self, sample: &Prepared) -> Result<()> {
        let request = &sample.order.request;
        let Some(template) = sample.templates.first() else { return Ok(()) };
        self.ensure_template(template).await?;
        allowed(self.fleet_call(request).dry_run(true).send().await.map_err(failed("CreateFleet")))?;
        // A fleet runs its instances with the caller's rights, which its own dry run does not test.
        self.dry_run_instances(template, request).await
    }

    async fn dry_run_instances(&self, template: &Template, request: &FleetRequest) -> Result<()> {
        let overrides = request.overrides();
        let Some(choice) = overrides.first() else { return Ok(()) };
        // Beside a template that has interfaces, a subnet can be named only by listing them again.
        let interfaces = template.interfaces.iter().map(|interface| {
            InstanceNetworkInterfaceSpecification::builder()
                .network_card_index(interface.card)
                .device_index(interface.device)
                .set_interface_type(interface.kind.clone())
                .set_groups(Some(template.security_groups.clone()))
                .subnet_id(choice.subnet)
                .build()
        });
        let tags = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface].map(|resource| {
            TagSpecification::builder().resource_type(resource).set_tags(Some(ec2_tags(&request.tags))).build()
        });
        let from = LaunchTemplateSpecification::builder().launch_template_name(choice.template).version("$Latest");
        let call = (self.ec2.run_instances().dry_run(true).min_count(1).max_count(1))
            .launch_template(from.build())
            .instance_type(choice.instance_type.into())
            .set_network_interfaces(Some(interfaces.collect()))
            .set_tag_specifications(Some(tags.into()));
        allowed(call.send().await.map_err(failed("RunInstances")))
    }
}

/// EC2 says yes with an error.
fn allowed<T>(answer: Result<T>) -> Result<()> {
    match answer {
        Err(error) if !error.is("DryRunOperation") => Err(error),
        _ => Ok(()),
    }
}
