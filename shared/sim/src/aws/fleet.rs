//! `CreateFleet`.

use joiner_core::launch::{FleetAnswer, FleetError, FleetInstance, FleetRequest, Market, Override, Pool};

use super::catalog::instance_types;
use super::{Instance, Shortage, State};
use crate::world::{Caller, World};
use crate::{clock, kubernetes, story};

impl Shortage {
    fn covers(&self, choice: &Override, is_spot: bool) -> bool {
        choice.instance_type.starts_with(self.types)
            && self.zone.is_none_or(|zone| zone == choice.zone)
            && (is_spot || !self.only_spot)
    }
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
            if !self.ec2.shortages.iter().any(|shortage| shortage.covers(&choice, is_spot)) {
                answer.instance = Some(FleetInstance { id: self.launch(caller, &request, &choice), pool });
                break;
            }
            let message = "There is no capacity available that matches your request.".into();
            answer.errors.push(FleetError { code: "InsufficientInstanceCapacity".into(), message, pool });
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
            hardware: instance_types().find(|it| it.name == choice.instance_type).expect("the type is in the catalog"),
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
