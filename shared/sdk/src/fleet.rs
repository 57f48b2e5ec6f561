//! `CreateFleet`. The call depends on the request and the token alone, so that a repeat is identical.

use aws_sdk_ec2::config::interceptors::InterceptorContext;
use aws_sdk_ec2::config::retry::{ClassifyRetry, RetryAction};
use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_sdk_ec2::operation::create_fleet;
use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    CreateFleetError, CreateFleetInstance, DefaultTargetCapacityType, FleetLaunchTemplateConfigRequest,
    FleetLaunchTemplateOverridesRequest, FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy,
    FleetReservationType, FleetType, LaunchTemplateAndOverridesResponse, OnDemandOptionsRequest,
    ReservedCapacityOptionsRequest, ResourceType, SpotAllocationStrategy, SpotOptionsRequest, TagSpecification,
    TargetCapacitySpecificationRequest,
};
use joiner_core::launch::{Failure, FleetAnswer, FleetError, FleetInstance, FleetRequest, Market, Override, Pool};

use crate::client::Aws;
use crate::error::failed;
use crate::instances::ec2_tags;
use joiner_cloud::Doubt;
use joiner_cloud::Result;

impl Aws {
    pub(crate) async fn create_fleet(
        &self,
        request: &FleetRequest,
        client_token: &str,
        doubt: &Doubt,
    ) -> Result<FleetAnswer> {
        let call = self.fleet_call(request).client_token(client_token);
        let retries = aws_sdk_ec2::Config::builder().retry_classifier(LeaveThrottling(doubt.clone()));
        let answer = call.customize().config_override(retries).send().await.map_err(failed("CreateFleet"))?;
        Ok(FleetAnswer {
            instance: answer.instances().iter().find_map(instance),
            errors: answer.errors().iter().map(error).collect(),
        })
    }

    pub(crate) fn fleet_call(&self, request: &FleetRequest) -> CreateFleetFluentBuilder {
        let tags = [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet].map(|resource| {
            TagSpecification::builder().resource_type(resource).set_tags(Some(ec2_tags(&request.tags))).build()
        });
        let call = (self.ec2.create_fleet().r#type(FleetType::Instant))
            .set_launch_template_configs(Some(template_configs(request)))
            .set_tag_specifications(Some(tags.into()))
            .set_context(request.context.clone());
        let (call, capacity_type) = match request.market {
            Market::Spot => {
                let options = SpotOptionsRequest::builder();
                let options = options.allocation_strategy(match request.prioritized {
                    true => SpotAllocationStrategy::CapacityOptimizedPrioritized,
                    false => SpotAllocationStrategy::PriceCapacityOptimized,
                });
                (call.spot_options(options.build()), DefaultTargetCapacityType::Spot)
            }
            Market::OnDemand | Market::Reservation => {
                let options = OnDemandOptionsRequest::builder();
                let options = options.allocation_strategy(match request.prioritized {
                    true => FleetOnDemandAllocationStrategy::Prioritized,
                    false => FleetOnDemandAllocationStrategy::LowestPrice,
                });
                (call.on_demand_options(options.build()), DefaultTargetCapacityType::OnDemand)
            }
            Market::CapacityBlock => (call, DefaultTargetCapacityType::CapacityBlock),
            Market::InterruptibleReservation => {
                let options = ReservedCapacityOptionsRequest::builder();
                let options = options.reservation_types(FleetReservationType::InterruptibleCapacityReservation);
                (call.reserved_capacity_options(options.build()), DefaultTargetCapacityType::ReservedCapacity)
            }
        };
        let target = TargetCapacitySpecificationRequest::builder().total_target_capacity(1);
        call.target_capacity_specification(target.default_target_capacity_type(capacity_type).build())
    }
}

/// Leaves throttling to the caller, which decides what goes next. The SDK's own retries would upset that order.
#[derive(Debug)]
struct LeaveThrottling(Doubt);

impl ClassifyRetry for LeaveThrottling {
    fn classify_retry(&self, context: &InterceptorContext) -> RetryAction {
        let Some(Err(error)) = context.output_or_error() else { return RetryAction::NoActionIndicated };
        let error = error.as_operation_error().and_then(|it| it.downcast_ref::<create_fleet::CreateFleetError>());
        match error.and_then(|error| Some((error.code()?, error.message().unwrap_or_default()))) {
            Some((Failure::THROTTLED, _)) => return RetryAction::RetryForbidden,
            Some((code, message)) if FleetAnswer::refusal(code, message).is_some() => {}
            _ => self.0.raise(),
        }
        RetryAction::NoActionIndicated
    }

    fn name(&self) -> &'static str {
        "LeaveThrottling"
    }
}

fn template_configs(request: &FleetRequest) -> Vec<FleetLaunchTemplateConfigRequest> {
    let overrides = request.overrides_by_priority();
    let config = |name: &str| {
        let template = FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name).version("$Latest");
        let own = overrides.iter().filter(|(choice, _)| choice.template == name).map(ec2_override);
        let config = FleetLaunchTemplateConfigRequest::builder().launch_template_specification(template.build());
        config.set_overrides(Some(own.collect())).build()
    };
    request.template_names().map(config).collect()
}

fn ec2_override((choice, priority): &(Override, f64)) -> FleetLaunchTemplateOverridesRequest {
    FleetLaunchTemplateOverridesRequest::builder()
        .instance_type(choice.instance_type.into())
        .subnet_id(choice.subnet)
        .availability_zone(choice.zone)
        .image_id(choice.image)
        .priority(*priority)
        .build()
}

fn instance(launched: &CreateFleetInstance) -> Option<FleetInstance> {
    let asked = pool(launched.launch_template_and_overrides());
    let pool = Pool {
        instance_type: launched.instance_type().map(|name| name.as_str().to_owned()).or(asked.instance_type),
        zone: launched.availability_zone.clone().or(asked.zone),
        subnet: launched.subnet_id.clone().or(asked.subnet),
    };
    Some(FleetInstance { id: launched.instance_ids().first()?.clone(), pool })
}

fn error(error: &CreateFleetError) -> FleetError {
    FleetError {
        code: error.error_code().unwrap_or_default().into(),
        message: error.error_message().unwrap_or_default().into(),
        pool: pool(error.launch_template_and_overrides()),
    }
}

fn pool(echo: Option<&LaunchTemplateAndOverridesResponse>) -> Pool {
    let Some(asked) = echo.and_then(|echo| echo.overrides()) else { return Pool::default() };
    Pool {
        instance_type: asked.instance_type().map(|name| name.as_str().to_owned()),
        zone: asked.availability_zone.clone(),
        subnet: asked.subnet_id.clone(),
    }
}
