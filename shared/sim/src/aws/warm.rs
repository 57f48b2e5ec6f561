//! `StopInstances` and `StartInstances`, which Joiner calls only for warm instances.

use super::{Instance, State};
use crate::world::{self, Caller, World};
use crate::{clock, kubernetes, story};

pub(super) const WARM_TAG: &str = "joiner/warm";

impl Instance {
    /// Launched to be warm, and not yet a claim's.
    pub fn is_warm(&self) -> bool {
        self.tags.contains_key(WARM_TAG) && self.claim_name().is_empty()
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state, State::ShuttingDown | State::Terminated)
    }
}

/// An error is EC2's code.
impl World {
    pub(super) fn stop_instance(&mut self, id: &str) -> Result<(), &'static str> {
        self.check(|checker, truth| checker.stopping(id, truth));
        match self.instance(id).state {
            State::ShuttingDown | State::Terminated => return Err("IncorrectInstanceState"),
            State::Stopping | State::Stopped => return Ok(()),
            State::Running => self.set_state(id, State::Stopping, "stopping"),
        }
        kubernetes::kubelet_stopped(self, id);
        let id = id.to_owned();
        world::after(self.ec2.random.seconds(10..=60), move |world| {
            if world.instance(&id).state == State::Stopping {
                world.set_state(&id, State::Stopped, "stopped");
            }
        });
        Ok(())
    }

    pub(super) fn start_instance(&mut self, caller: Caller, id: &str) -> Result<(), &'static str> {
        let instance = self.ec2.instances[id].clone();
        self.checker.touching(&instance);
        match instance.state {
            State::Running => return Ok(()),
            State::Stopped => {}
            _ => return Err("IncorrectInstanceState"),
        }
        self.ec2.refusal(&instance.hardware, &instance.zone, false).map_or(Ok(()), Err)?;
        story::tell(caller, format_args!("{id} is started"));
        let instance = self.instance(id);
        (instance.state, instance.launched) = (State::Running, clock::now());
        kubernetes::boot(self, id);
        Ok(())
    }
}
