//! What users, EC2 and bad luck can do. Namespaced objects are in `default`, unless a name has `namespace/` before it.

use std::fmt::Display;
use std::time::Duration;

use serde_json::{Value, json};

use super::Sim;
use crate::api::{ApiServer, Part, UNREADABLE_TIME, key, merge, text};
use crate::world::{Actor, World};
use crate::{Behaviour, Fault, FaultRates, Kind, Server, Shortage, clock, kubernetes, story};

pub(super) fn key_of(kind: Kind, name: &str) -> String {
    key(if kind.is_namespaced() && !name.contains('/') { "default" } else { "" }, name)
}

impl Sim {
    /// One of the functions' environment variables, such as `NODE_REPAIR`.
    pub fn set(&self, variable: &str, value: &str) {
        self.act("user", format_args!("sets {variable}={value}"), |world| world.lambda.set_variable(variable, value));
    }

    /// Creates the object, or replaces its spec.
    pub fn apply(&self, manifest: impl Into<Value>) {
        let mut manifest = manifest.into();
        let kind = Kind::named(text(&manifest["kind"])).expect("the simulator serves the kind");
        if kind.is_namespaced() && manifest["metadata"].get("namespace").is_none() {
            manifest["metadata"]["namespace"] = "default".into();
        }
        let key = key(manifest["metadata"].get("namespace").map_or("", text), text(&manifest["metadata"]["name"]));
        let summary = format!("applies {kind:?} {key} {}", manifest.get("spec").unwrap_or(&Value::Null));
        let applied = self.as_user(summary, |api| match api.get(kind, &key) {
            None => api.create(kind, manifest),
            Some(_) => api.update(kind, &key, Part::AllButStatus, |json| {
                json["spec"] = Value::Null;
                merge(json, &manifest);
                Ok(())
            }),
        });
        applied.expect("the API server takes the manifest");
    }

    /// A merge patch, which may also change the status.
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) {
        let patched = self.as_user(format_args!("patches {kind:?} {name} {patch}"), |api| {
            api.update(kind, &key_of(kind, name), Part::All, |json| {
                merge(json, &patch);
                Ok(())
            })
        });
        patched.expect("the API server takes the patch");
    }

    /// `None` removes the annotation.
    pub fn annotate(&self, kind: Kind, name: &str, key: &str, value: Option<&str>) {
        self.patch(kind, name, json!({"metadata": {"annotations": {key: value}}}));
    }

    pub fn scale(&self, deployment: &str, replicas: u64) {
        self.patch(Kind::Deployment, deployment, json!({"spec": {"replicas": replicas}}));
    }

    pub fn delete(&self, kind: Kind, name: &str) {
        let deleted = self.as_user(format_args!("deletes {kind:?} {name}"), |api| {
            api.delete(kind, &key_of(kind, name), &Value::Null)
        });
        deleted.expect("the object exists");
    }

    /// Deletes it without its finalizer, so that Joiner never sees it being deleted.
    pub fn lose_claim(&self, name: &str) {
        self.patch(Kind::NodeClaim, name, json!({"metadata": {"finalizers": null}}));
        if self.get(Kind::NodeClaim, name).is_some() {
            self.delete(Kind::NodeClaim, name);
        }
    }

    /// As `joiner pause` and `joiner resume` do.
    pub fn set_paused(&self, is_paused: bool) {
        if is_paused {
            self.apply(json!({"kind": "ConfigMap", "metadata": {"name": "joiner-pause", "namespace": "joiner"}}));
        } else if self.get(Kind::ConfigMap, "joiner/joiner-pause").is_some() {
            self.delete(Kind::ConfigMap, "joiner/joiner-pause");
        }
    }

    /// Gives the pod a field that Joiner cannot parse, or mends it.
    pub fn set_unreadable(&self, pod: &str, is_unreadable: bool) {
        self.patch(Kind::Pod, pod, json!({"status": {"startTime": is_unreadable.then_some(UNREADABLE_TIME)}}));
    }

    /// Begins a zonal shift, or ends it. Joiner follows it if `ENABLE_ZONAL_SHIFT` is on.
    pub fn shift_away_from(&self, zone: Option<&'static str>) {
        self.act("user", format_args!("shifts away from {zone:?}"), |world| {
            world.ec2.shifted_zone = zone;
            world.checker.zone_shifted(zone);
        });
    }

    pub fn refuse_new_pods(&self, refuses: bool) {
        self.act("user", format_args!("has a policy refuse new pods: {refuses}"), |world| {
            world.api.refuses_new_pods = refuses
        });
    }

    pub fn set_behaviour(&self, behaviour: Behaviour) {
        self.act("kubernetes", format_args!("{behaviour:?}"), |world| world.behaviour = behaviour);
    }

    /// A spot warning. EC2 ends the instance two minutes later.
    pub fn interrupt(&self, instance: &str) {
        self.act("ec2", format_args!("warns {instance}"), |world| world.warn_of_spot_interruption(instance));
    }

    /// Ends the instance with no warning.
    pub fn terminate(&self, instance: &str) {
        self.act("ec2", format_args!("ends {instance}"), |world| world.reclaim(instance));
    }

    pub fn schedule_retirement(&self, instance: &str, notice: Duration) {
        self.act("ec2", format_args!("retires {instance} in {notice:?}"), |world| {
            world.schedule_retirement(instance, notice)
        });
    }

    pub fn fail_status_check(&self, instance: &str) {
        let fail = |world: &mut World| _ = world.instance(instance).check_failed_since.get_or_insert(clock::now());
        self.act("ec2", format_args!("finds {instance} impaired"), fail);
    }

    /// Stops the instance's kubelet, or starts it again.
    pub fn set_hung(&self, instance: &str, is_hung: bool) {
        self.act("ec2", format_args!("{instance} hangs: {is_hung}"), |world| {
            world.instance(instance).is_hung = is_hung;
            if is_hung {
                kubernetes::kubelet_stopped(world, instance)
            } else {
                kubernetes::kubelet_resumed(world, instance)
            }
        });
    }

    pub fn sell_out(&self, shortage: Shortage) {
        self.act("ec2", format!("{shortage:?}"), |world| world.ec2.shortages.push(shortage));
    }

    /// For on-demand instances.
    pub fn set_vcpu_quota(&self, vcpus: Option<u32>) {
        self.act("ec2", format!("has a vCPU quota of {vcpus:?}"), |world| world.ec2.vcpu_quota = vcpus);
    }

    pub fn restock(&self) {
        self.act("ec2", "has every offering again", |world| world.ec2.shortages.clear());
    }

    /// Nodes of a class with `al2023@latest` then drift.
    pub fn release_image(&self) {
        self.act("ec2", "releases an image", |world| {
            world.ec2.image_release += 1;
            world.checker.class_changed();
        });
    }

    /// Adds a twin of the instance that belongs to another cluster, and returns its ID.
    pub fn add_neighbour(&self, instance: &str) -> String {
        self.act("ec2", format_args!("runs a twin of {instance} for another cluster"), |world| {
            world.ec2.copy_for_neighbour(instance)
        })
    }

    /// Strikes Joiner's next call whose name has the text, such as `CreateFleet` or `/eviction`.
    pub fn fault_at(&self, call: &str, fault: Fault) {
        self.with(|world| world.faults.planned.push((call.into(), fault)));
    }

    pub fn set_fault_rates(&self, rates: FaultRates) {
        self.with(|world| {
            story::tell("FAULT", format_args!("{rates:?}"));
            world.faults.rates = rates;
        });
    }

    /// The server refuses every call of Joiner's. The API server also forgets the history that watches resume from.
    pub fn outage(&self, server: Server, length: Duration) {
        self.with(|world| {
            world.faults.begin_outage(server, length);
            if server == Server::Kubernetes {
                world.api.forget_history();
            }
        });
    }

    fn act<T>(&self, who: &str, what: impl Display, work: impl FnOnce(&mut World) -> T) -> T {
        self.with(|world| {
            story::tell(who, what);
            world.checker.upset();
            work(world)
        })
    }

    fn as_user<T>(&self, what: impl Display, work: impl FnOnce(&mut ApiServer) -> T) -> T {
        self.act("user", what, |world| world.acting_as(Actor::User, work))
    }
}
