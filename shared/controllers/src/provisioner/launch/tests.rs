use std::collections::VecDeque;
use std::sync::Arc;

use joiner_core::api::{NodeClassRef, condition};
use joiner_core::catalog::Catalog;
use joiner_core::launch::fixtures::{Scene, cluster, kind, now, on_demand};
use joiner_core::launch::{FleetAnswer, FleetError, FleetInstance, FleetRequest, InstanceState, Pool};
use joiner_core::listed::Listed;
use joiner_core::patch::Part;
use joiner_core::{keys, labels};

use super::*;
use crate::effect::{ErrorKind, Object, Write, WriteError};
use crate::provisioner::LaunchQueue;
use crate::supply::Supply;

const PRICES: &str = "instance_type,zone,capacity_type,usd_per_hour
c6a.large,a,on-demand,0.07
";

#[derive(Clone, Copy)]
enum Ec2 {
    Launches,
    SoldOut,
    /// It launches, but the answer is lost.
    Silent,
    Refuses(&'static str),
}

type Change = fn(&mut Option<NodeClaim>);

/// One claim in an API server, and an EC2 that follows a script.
struct World {
    stored: Option<NodeClaim>,
    script: VecDeque<Ec2>,
    instances: Vec<Instance>,
    lists_instances: bool,
    tokens: Vec<String>,
    actions: Vec<&'static str>,
    /// Somebody else's change to the claim, just before this action.
    race: Option<(&'static str, Change)>,
    seconds: i64,
    has_busy_config_map: bool,
}

impl World {
    fn new(script: impl Into<VecDeque<Ec2>>) -> Self {
        let mut claim = Scene::new([kind("any", [on_demand(1.0)])]).claim;
        claim.spec.node_class_ref = NodeClassRef::ec2(&claim.spec.node_class_ref.name);
        claim.metadata.creation_timestamp = Some(k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(now()));
        let (script, stored) = (script.into(), Some(claim));
        Self {
            stored,
            script,
            instances: vec![],
            lists_instances: true,
            tokens: vec![],
            actions: vec![],
            race: None,
            seconds: 0,
            has_busy_config_map: false,
        }
    }

    /// One invocation, which is killed before its call of this number.
    fn run(&mut self, calls: usize) {
        let (scene, cluster, now) = (Scene::new([]), cluster(), now() + SignedDuration::from_secs(self.seconds));
        let zone = &scene.class.status.subnets[0].zone;
        let catalog = Catalog::built_in().with_price_file(&PRICES.replace(",a,", &format!(",{zone},"))).unwrap();
        let classes = Listed { items: vec![scene.class.clone()], unreadable: Vec::new() };
        let supply = Supply::new(Arc::new(catalog), classes, &scene.config, Default::default());
        let mut shared = Launches::new(&LaunchQueue::default(), &supply, &cluster, &scene.config, now);
        let mut launch = Launch::new(self.stored.clone().unwrap());
        for _ in 0..calls {
            let answer = match launch.next(&mut shared, true, now) {
                None => break,
                Some(Call::Write { effect, .. }) => Answer::Written(self.write(*effect)),
                Some(Call::GetClaim(_)) => Answer::Claim(Ok(self.stored.clone().map(Box::new))),
                Some(Call::ListInstances { .. } | Call::GetInstance(_)) => {
                    Answer::Instances(Ok(self.instances.iter().filter(|_| self.lists_instances).cloned().collect()))
                }
            };
            launch.answer(answer, &mut shared, now);
        }
        self.seconds += 60;
    }

    fn write(&mut self, effect: Effect) -> Outcome {
        self.actions.push(effect.action);
        if let Some((_, change)) = self.race.take_if(|(action, _)| *action == effect.action) {
            change(&mut self.stored);
        }
        let (before, after, part) = match effect.write {
            Write::Update { before, after, part, .. } => (before, Some(after), part),
            Write::UpdateUntracked { before, after } => (before, Some(after), Part::Main),
            Write::Delete { object, .. } => (object, None, Part::Main),
            Write::CreateFleet { request, client_token, .. } => return Ok(self.create_fleet(&request, client_token)),
            Write::Store(_) if self.has_busy_config_map => return Err(WriteError::new(ErrorKind::Outdated, "409")),
            Write::Store(crate::effect::Store::Shortages(shortages)) => return Ok(Output::Shortages(shortages)),
            Write::Terminate { .. } => {
                self.instances.clear();
                return Ok(Output::Done);
            }
            _ => return Ok(Output::Done),
        };
        if self.stored.clone().map(Object::from) != Some(before) {
            return Err(WriteError::new(ErrorKind::Outdated, "409"));
        }
        match (after, self.stored.as_mut()) {
            (Some(Object::NodeClaim(after)), Some(stored)) if part == Part::Status => stored.status = after.status,
            (Some(Object::NodeClaim(after)), Some(stored)) => stored.metadata = after.metadata,
            _ => self.stored = None,
        }
        Ok(self.stored.clone().map_or(Output::Done, |claim| Output::Stored(claim.into())))
    }

    fn create_fleet(&mut self, request: &FleetRequest, token: String) -> Output {
        let choice = &request.overrides()[0];
        let pool = Pool {
            instance_type: Some(choice.instance_type.into()),
            zone: Some(choice.zone.into()),
            subnet: Some(choice.subnet.into()),
        };
        let step = self.script.pop_front().unwrap_or(Ec2::Launches);
        if matches!(step, Ec2::Launches | Ec2::Silent) && !self.instances.iter().any(|it| it.tags["token"] == token) {
            self.instances.push(Instance {
                id: format!("i-{}", self.instances.len()),
                instance_type: choice.instance_type.into(),
                zone: choice.zone.into(),
                image_id: choice.image.into(),
                state: InstanceState::Pending,
                launched_at: None,
                tags: [("token".into(), token.clone())].into(),
                placement: Default::default(),
            });
        }
        self.tokens.push(token);
        let error = |code: Option<&str>| {
            let kind = ErrorKind::Aws { operation: "CreateFleet", code: code.map(Into::into), detail: String::new() };
            Err(WriteError::new(kind, format!("CreateFleet failed: {}", code.unwrap_or("timeout"))).into())
        };
        let answer = match step {
            Ec2::Launches => Ok(FleetAnswer {
                instance: Some(FleetInstance { id: self.instances.last().unwrap().id.clone(), pool }),
                errors: vec![],
            }),
            Ec2::SoldOut => {
                let sold_out = FleetError { code: "InsufficientInstanceCapacity".into(), message: String::new(), pool };
                Ok(FleetAnswer { instance: None, errors: vec![sold_out] })
            }
            Ec2::Silent => error(None),
            Ec2::Refuses(code) => error(Some(code)),
        };
        Output::Fleet { answer, may_hide_instance: matches!(step, Ec2::Silent) }
    }

    fn recorded_instance(&self) -> Option<&str> {
        self.stored.as_ref()?.instance_id()
    }
}

const ALL: usize = 100;

#[test]
fn the_order_is_stored_before_it_is_sent_and_removed_after_the_instance_is_recorded() {
    let mut world = World::new([]);
    world.run(ALL);
    let expected = [
        "ensure the launch templates",
        "store the order",
        "launch an instance",
        "label the claim",
        "record the instance",
        "remove the launch record",
    ];
    assert_eq!(world.actions, expected);
    let claim = world.stored.unwrap();
    assert!(claim.is_true(condition::LAUNCHED) && claim.annotation(keys::LAUNCH).is_none());
    assert_eq!(claim.label(labels::INSTANCE_TYPE), Some("c6a.large"));
}

#[test]
fn a_launch_that_is_killed_at_any_call_ends_with_one_instance_even_if_ec2_does_not_list_it() {
    for (calls, lists_instances) in (0..6).flat_map(|calls| [(calls, true), (calls, false)]) {
        let mut world = World { lists_instances, ..World::new([]) };
        world.run(calls);
        world.run(ALL);
        assert_eq!((world.instances.len(), world.recorded_instance()), (1, Some("i-0")), "killed at {calls}");
    }
}

#[test]
fn a_lost_answer_is_settled_by_the_tags_or_else_by_the_same_token() {
    let mut listed = World::new([Ec2::Silent]);
    listed.run(ALL);
    assert_eq!((listed.tokens.len(), listed.recorded_instance()), (1, Some("i-0")));

    let mut unlisted = World { lists_instances: false, ..World::new([Ec2::Silent]) };
    unlisted.run(ALL);
    assert_eq!(unlisted.recorded_instance(), None);
    unlisted.run(ALL);
    assert_eq!((&unlisted.tokens[0], unlisted.recorded_instance()), (&unlisted.tokens[1], Some("i-0")));
}

#[test]
fn a_claim_with_nothing_left_on_sale_is_given_up_once_the_shortage_is_stored() {
    let mut world = World::new([Ec2::SoldOut]);
    world.run(ALL);
    assert!(world.actions.ends_with(&["store the shortages", "give up the claim"]), "{:?}", world.actions);
    assert_eq!((world.stored, world.tokens.len()), (None, 1));
}

#[test]
fn a_refusal_moves_on_to_another_token_unless_an_earlier_call_may_have_launched() {
    let refusal = Ec2::Refuses("UnauthorizedOperation");
    let mut fresh = World::new([refusal]);
    (0..2).for_each(|_| fresh.run(ALL));
    assert!(fresh.tokens[0] != fresh.tokens[1] && fresh.recorded_instance().is_some());

    let mut in_doubt = World { lists_instances: false, ..World::new([Ec2::Silent, refusal]) };
    (0..2).for_each(|_| in_doubt.run(ALL));
    assert_eq!((in_doubt.stored, in_doubt.instances.len()), (None, 1));
}

#[test]
fn an_instance_whose_claim_has_gone_or_has_another_is_terminated() {
    let other =
        |claim: &mut Option<NodeClaim>| claim.as_mut().unwrap().status.provider_id = Some("aws:///a/i-9".into());
    for change in [|claim: &mut Option<NodeClaim>| *claim = None, other] {
        let mut world = World { race: Some(("label the claim", change)), ..World::new([]) };
        world.run(ALL);
        assert_eq!((world.tokens.len(), world.instances.len()), (1, 0));
    }
}

#[test]
fn nothing_is_sent_for_a_claim_that_is_deleted_before_its_order_is_stored() {
    let delete = |claim: &mut Option<NodeClaim>| {
        let metadata = &mut claim.as_mut().unwrap().metadata;
        metadata.deletion_timestamp.clone_from(&metadata.creation_timestamp);
    };
    let mut world = World { race: Some(("store the order", delete)), ..World::new([]) };
    world.run(ALL);
    assert_eq!(world.tokens, [""; 0]);
}

#[test]
fn a_conflict_over_the_shortages_does_not_lose_what_ec2_answered() {
    let mut world = World { has_busy_config_map: true, ..World::new([Ec2::SoldOut]) };
    world.run(100);
    let after_the_conflict = world.actions.iter().skip_while(|action| **action != "store the shortages").nth(1);
    assert_eq!(after_the_conflict, Some(&"record the failed attempt"));
    assert_eq!(world.tokens.len(), 1);
}
