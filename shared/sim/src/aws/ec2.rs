//! Instances from their launch to their end, and the events that EC2 sends about them.

use std::collections::BTreeMap;
use std::time::Duration;

use joiner_core::launch::{FleetAnswer, FleetRequest, Template};
use joiner_core::nodeclass::StoredProfile;
use serde_json::{Value, json};

use super::catalog::InstanceType;
use super::sqs::INTERRUPTION_QUEUE;
use crate::clock::{self, Time, hours, minutes};
use crate::random::Random;
use crate::world::{self, CLUSTER, World};
use crate::{kubernetes, story};

pub(super) const CLUSTER_TAG: &str = "eks:eks-cluster-name";
pub(super) const CLAIM_TAG: &str = "karpenter.sh/nodeclaim";
const SPOT_NOTICE: Duration = minutes(2);
const LISTED_AFTER_END: Duration = hours(1);

pub(crate) struct Ec2 {
    /// Every instance that there has been.
    pub instances: BTreeMap<String, Instance>,
    pub shortages: Vec<Shortage>,
    pub shifted_zone: Option<&'static str>,
    /// For on-demand instances.
    pub vcpu_quota: Option<u32>,
    /// Counts the releases of the recommended image.
    pub image_release: u32,
    pub(super) templates: BTreeMap<String, Template>,
    pub(super) profiles: BTreeMap<String, StoredProfile>,
    /// By client token.
    pub(super) fleets: BTreeMap<String, (FleetRequest, FleetAnswer)>,
    pub(super) random: Random,
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    pub zone: String,
    pub is_spot: bool,
    pub state: State,
    pub volume_gib: u64,
    pub(crate) hardware: InstanceType,
    pub(crate) image: String,
    pub(crate) user_data: String,
    pub(crate) profile: Option<String>,
    pub(crate) security_groups: Vec<String>,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) launched: Time,
    /// EC2 is eventually consistent, and denies that the instance exists before this.
    pub(crate) listed_from: Time,
    pub(crate) ended: Option<Time>,
    /// When EC2 takes it back, or did.
    pub(crate) reclaimed_at: Option<Time>,
    pub(crate) retires_at: Option<Time>,
    pub(crate) check_failed_since: Option<Time>,
    /// It runs, but its kubelet does not.
    pub(crate) is_hung: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

/// The offerings that EC2 has run out of. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Shortage {
    /// How their names start, such as `c6a.large` or `c6a`.
    pub types: &'static str,
    pub zone: Option<&'static str>,
    pub only_spot: bool,
}

impl Instance {
    pub fn instance_type(&self) -> &str {
        &self.hardware.name
    }

    pub fn node_name(&self) -> String {
        self.id.replace("i-", "node-")
    }

    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    pub(crate) fn claim_name(&self) -> &str {
        self.tags.get(CLAIM_TAG).map_or("", String::as_str)
    }

    pub(crate) fn is_in_cluster(&self) -> bool {
        self.tags.get(CLUSTER_TAG).is_some_and(|name| name == CLUSTER)
    }

    pub(super) fn is_listed(&self) -> bool {
        let now = clock::now();
        now >= self.listed_from && self.ended.is_none_or(|ended| now < ended + LISTED_AFTER_END)
    }
}

impl Ec2 {
    pub fn new(seed: u64) -> Self {
        Self {
            instances: BTreeMap::new(),
            shortages: Vec::new(),
            shifted_zone: None,
            vcpu_quota: None,
            image_release: 0,
            templates: BTreeMap::new(),
            profiles: BTreeMap::new(),
            fleets: BTreeMap::new(),
            random: Random::new(seed, "ec2"),
        }
    }

    /// Those of the simulated cluster.
    pub fn own_instances(&self) -> impl Iterator<Item = &Instance> {
        self.instances.values().filter(|instance| instance.is_in_cluster())
    }

    pub(super) fn next_id(&self) -> String {
        format!("i-{:04}", self.instances.len() + 1)
    }

    /// A twin of the instance that belongs to another cluster in the account, and never joins this one.
    pub fn copy_for_neighbour(&mut self, id: &str) -> String {
        let mut twin = Instance { id: self.next_id(), ..self.instances[id].clone() };
        twin.tags.insert(CLUSTER_TAG.into(), "neighbour".into());
        let id = twin.id.clone();
        self.instances.insert(id.clone(), twin);
        id
    }
}

impl World {
    pub fn instance(&mut self, id: &str) -> &mut Instance {
        self.ec2.instances.get_mut(id).expect("the instance has been launched")
    }

    pub fn shut_down(&mut self, id: &str) {
        if self.instance(id).has_ended() {
            return;
        }
        self.set_state(id, State::ShuttingDown, "shutting-down");
        kubernetes::kubelet_stopped(self, id);
        let id = id.to_owned();
        world::after(self.ec2.random.seconds(10..=60), move |world| {
            world.instance(&id).ended = Some(clock::now());
            world.set_state(&id, State::Terminated, "terminated");
            kubernetes::instance_ended(world, &id);
        });
    }

    /// As when its host fails, or a user terminates it.
    pub fn reclaim(&mut self, id: &str) {
        let reclaimed_at = &mut self.instance(id).reclaimed_at;
        *reclaimed_at = Some(reclaimed_at.unwrap_or(Time::MAX).min(clock::now()));
        self.shut_down(id);
    }

    pub fn warn_of_spot_interruption(&mut self, id: &str) {
        self.instance(id).reclaimed_at.get_or_insert(clock::now() + SPOT_NOTICE);
        self.send_event(
            "EC2 Spot Instance Interruption Warning",
            json!({"instance-id": id, "instance-action": "terminate"}),
        );
        let id = id.to_owned();
        world::after(SPOT_NOTICE, move |world| world.shut_down(&id));
    }

    pub fn schedule_retirement(&mut self, id: &str, notice: Duration) {
        self.instance(id).retires_at.get_or_insert(clock::now() + notice);
        let id = id.to_owned();
        world::after(notice, move |world| world.reclaim(&id));
    }

    pub(super) fn set_state(&mut self, id: &str, state: State, name: &str) {
        self.instance(id).state = state;
        story::tell("ec2", format_args!("{id} is {name}"));
        self.send_event("EC2 Instance State-change Notification", json!({"instance-id": id, "state": name}));
    }

    fn send_event(&mut self, detail_type: &str, detail: Value) {
        let time = clock::text(clock::now());
        let event =
            json!({"version": "0", "source": "aws.ec2", "detail-type": detail_type, "time": time, "detail": detail});
        let delay = self.ec2.random.millis(200..=2000);
        self.send_message(INTERRUPTION_QUEUE, &event.to_string(), delay);
    }
}
