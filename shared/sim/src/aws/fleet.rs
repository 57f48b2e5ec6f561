//! `CreateFleet`.

use joiner_core::launch::{FleetAnswer, FleetError, FleetInstance, FleetRequest, Market, Override, Pool};

use super::catalog::{InstanceType, instance_types};
use super::{Ec2, Instance, Shortage, State};
use crate::world::{Caller, World};
use crate::{clock, kubernetes, story};

impl Ec2 {
    /// EC2's code, if it cannot run one more such instance.
    pub(super) fn refusal(&self, hardware: &InstanceType, zone: &str, is_spot: bool) -> Option<&'static str> {
        let covers = |it: &Shortage| {
            hardware.name.starts_with(it.types) && it.zone.is_none_or(|it| it == zone) && (is_spot || !it.only_spot)
        };
        let used = || {
            self.instances.values().filter(|it| it.is_running() && !it.is_spot).map(|it| it.hardware.vcpus).sum::<u32>()
        };
        let is_over_quota = !is_spot && self.vcpu_quota.is_some_and(|quota| used() + hardware.vcpus > quota);
        let is_sold_out = self.shortages.iter().any(covers);
        is_over_quota.then_some("VcpuLimitExceeded").or(is_sold_out.then_some("InsufficientInstanceCapacity"))
    }
}

fn hardware(choice: &Override) -> InstanceType {
    instance_types().find(|it| it.name == choice.instance_type).expect("the type is in the catalog")
}

impl World {
    /// The error is EC2's code.
    pub(super) fn create_fleet(
        &mut self,
        caller: Caller,
        request: FleetRequest,
        token: String,
    ) -> Result<FleetAnswer, &'static str> {
        crate::records::fleet(&request);
        if let Some((earlier, answer)) = self.ec2.fleets.get(&token) {
            return if *earlier == request { Ok(answer.clone()) } else { Err("IdempotentParameterMismatch") };
        }
        if !request.template_names().all(|name| self.ec2.templates.contains_key(name)) {
            return Err("InvalidLaunchTemplateName.NotFoundException");
        }
        let (mut answer, is_spot) = (FleetAnswer::default(), request.market == Market::Spot);
        let mut choices = request.overrides();
        // For spot, EC2 weighs the price against how much capacity is left.
        if is_spot && choices.len() > 1 && self.ec2.random.chance(0.2) {
            choices.swap(0, 1);
        }
        for choice in choices {
            let pool = Pool {
                instance_type: Some(choice.instance_type.into()),
                zone: Some(choice.zone.into()),
                subnet: Some(choice.subnet.into()),
            };
            let Some(code) = self.ec2.refusal(&hardware(&choice), choice.zone, is_spot) else {
                answer.instance = Some(FleetInstance { id: self.launch(caller, &request, &choice), pool });
                break;
            };
            let message = "There is no capacity available that matches your request.".into();
            answer.errors.push(FleetError { code: code.into(), message, pool });
        }
        self.ec2.fleets.insert(token, (request, answer.clone()));
        Ok(answer)
    }

    fn launch(&mut self, caller: Caller, request: &FleetRequest, choice: &Override) -> String {
        let (id, template) = (self.ec2.next_id(), &self.ec2.templates[choice.template]);
        let instance = Instance {
            id: id.clone(),
            zone: choice.zone.into(),
            is_spot: request.market == Market::Spot,
            state: State::Running,
            hardware: hardware(choice),
            volume_gib: template.volumes.last().and_then(|it| it.size_gib).map_or(20, |gib| gib as u64),
            image: choice.image.into(),
            user_data: template.user_data.clone(),
            profile: template.instance_profile.clone(),
            security_groups: template.security_groups.clone(),
            tags: request.tags.clone(),
            launched: clock::now(),
            listed_from: clock::now() + self.faults.listing_lag(),
            ended: None,
            reclaimed_at: None,
            retires_at: None,
            check_failed_since: None,
            is_hung: false,
        };
        let Override { instance_type, zone, .. } = choice;
        story::tell(
            caller,
            format_args!("{id} launched for {}: {instance_type} {:?} in {zone}", instance.claim_name(), request.market),
        );
        self.ec2.instances.insert(id.clone(), instance);
        self.check(|checker, truth| checker.launched(&id, truth));
        kubernetes::boot(self, &id);
        id
    }
}
