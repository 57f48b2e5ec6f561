//! Words the reason why a pool has no node for a pod: the check that removed the last instance type, and the nearest
//! miss.

use joiner_core::api::{EC2NodeClass, taints};
use joiner_core::catalog::{InstanceType, Offering};
use joiner_core::quantity::Quantity;
use joiner_core::requirements::{Incompatibility, Requirement, Requirements};
use joiner_core::snapshot::NodeRules;
use joiner_core::{devices, keys, labels, resources};

use crate::context::Context;
use crate::dimensions::fits;
use crate::launch_target::LaunchTarget;
use crate::min_values::MinValuesCover;
use crate::node_pool::Pool;
use crate::node_types::{NodeFilter, NodeTypeSet};
use crate::quotas::Quotas;
use crate::selection;
use crate::shapes::Shape;
use crate::supply::NodeType;

/// Why a pool can launch no node that fits the pod. Rules on other pods are not checked here.
pub(crate) fn why_no_node(
    context: Context,
    quotas: &Quotas,
    pool: &Pool,
    shape: &Shape,
    filter: &NodeFilter,
) -> Option<String> {
    let diagnosis = Diagnosis { context, pool, shape };
    diagnosis.allowed(filter).and_then(|feasible| diagnosis.launchable(quotas, &feasible)).err()
}

struct Diagnosis<'a> {
    context: Context<'a>,
    pool: &'a Pool<'a>,
    shape: &'a Shape<'a>,
}

impl Diagnosis<'_> {
    fn targets(&self) -> impl Iterator<Item = (usize, &LaunchTarget<'_>)> {
        self.context.supply.targets.iter().enumerate().filter(|(_, target)| target.pool.id == self.pool.id)
    }

    fn feasible(&self, filter: &NodeFilter) -> NodeTypeSet {
        self.targets().map(|(at, target)| (at, filter.types_at(target))).collect()
    }

    /// The pool's node types whose labels, taints and DaemonSets suit the pod.
    fn allowed(&self, filter: &NodeFilter) -> Result<NodeTypeSet, String> {
        if let Some(why) = self.shape.paused_pools.get(self.pool.object.name()) {
            return Err(why.clone());
        }
        if let Some(taint) = filter.untolerated(self.pool.taints()) {
            return Err(format!("did not tolerate taint {}", taints::display(taint)));
        }
        let mut passed = NodeFilter::default();
        let mut feasible = self.feasible(&passed);
        if feasible.is_empty() {
            return Err(self.why_nothing_is_available().into());
        }
        for (at, terms) in filter.terms.iter().enumerate() {
            passed.terms.push(terms);
            let before = std::mem::replace(&mut feasible, self.feasible(&passed));
            if feasible.is_empty() {
                let causes: Vec<_> = terms.iter().map(|term| self.why_term_fails(&before, term)).collect();
                let causes =
                    if causes.is_empty() { "no node affinity term can match".into() } else { causes.join(", or ") };
                return Err(if at == 0 { causes } else { format!("incompatible volume requirements: {causes}") });
            }
        }
        let mut narrow = |step: &dyn Fn(&mut NodeFilter)| {
            step(&mut passed);
            self.feasible(&passed).is_empty()
        };
        let daemon = |at: &usize| {
            format!("DaemonSet {}/{}", self.context.daemons[*at].namespace, self.context.daemons[*at].name)
        };
        if let Some(at) = filter.with_daemons.iter().find(|at| narrow(&|passed| passed.with_daemons.push(**at))) {
            return Err(format!("its pod affinity needs {}, which does not run on the nodes that suit it", daemon(at)));
        }
        if let Some(at) = filter.without_daemons.iter().find(|at| narrow(&|passed| passed.without_daemons.push(**at))) {
            return Err(format!(
                "a host port or an anti-affinity keeps it from {}, which runs on every node that suits it",
                daemon(at)
            ));
        }
        let feasible = self.feasible(filter);
        if feasible.is_empty() {
            return Err(format!(
                "unsatisfiable topology constraint, key={}: the pool's nodes lack that label",
                filter.keys.join(",")
            ));
        }
        Ok(feasible)
    }

    fn why_nothing_is_available(&self) -> &'static str {
        let types = self.pool.types();
        if self.targets().any(|(_, target)| !target.offerings.available.is_disjoint(&types)) {
            "no instance type has enough resources for the DaemonSets alone"
        } else if self.targets().any(|(_, target)| !target.offerings.unavailable.is_disjoint(&types)) {
            "no instance type has the required offering: all that the pool allows are sold out or unavailable"
        } else {
            "its requirements leave no instance type on sale in the zones of its node class"
        }
    }

    fn why_term_fails(&self, feasible: &NodeTypeSet, term: &Requirements) -> String {
        let mut feasible = feasible.clone();
        for (key, wanted) in term.iter() {
            let narrowed = feasible.targets().map(|(at, types)| {
                let mut types = types.clone();
                self.context.supply.targets[at].narrow(&mut types, key, wanted);
                (at, types)
            });
            let narrowed: NodeTypeSet = narrowed.collect();
            if narrowed.is_empty() {
                return self.why_requirement_fails(&feasible, key, wanted);
            }
            feasible = narrowed;
        }
        "no instance type met all requirements".into()
    }

    fn why_requirement_fails(&self, feasible: &NodeTypeSet, key: &str, wanted: &Requirement) -> String {
        if [labels::HOSTNAME, NodeRules::NODE_NAME].contains(&key) {
            return format!("it is tied to a node by name ({wanted}), and a new node would have another");
        }
        if let Err(cause) = self.pool.requirements.admit(&Requirements::from_iter([(key, wanted.clone())])) {
            let near = |(known, _): &(&str, _)| {
                known.rsplit('/').next().eq(&key.rsplit('/').next()) || known.eq_ignore_ascii_case(key)
            };
            let of_type = self.pool.catalog.types.first().into_iter().flat_map(|each| each.requirements.iter());
            return match (&cause, self.pool.requirements.iter().chain(of_type).find(near)) {
                (Incompatibility::UndefinedLabel { .. }, Some((known, _))) => format!("{cause} (typo of {known:?}?)"),
                _ => cause.to_string(),
            };
        }
        let targets = feasible.targets().map(|(at, types)| (&self.context.supply.targets[at], types));
        let offered = Requirement::one_of(targets.flat_map(|(target, types)| {
            let of_types = self.pool.catalog.by_value(key).filter(|(_, having)| !having.is_disjoint(types));
            of_types.map(|(value, _)| value).chain(target.label(key))
        }));
        let lack = if Offering::KEYS.contains(&key) { "has the required offering" } else { "met all requirements" };
        format!("no instance type {lack}: needs {key} {wanted}, and those left have {offered}")
    }

    fn launchable(&self, quotas: &Quotas, feasible: &NodeTypeSet) -> Result<(), String> {
        let (supply, size) = (self.context.supply, &self.shape.size);
        let node_types = feasible
            .targets()
            .flat_map(|(target, types)| types.ones().map(move |instance_type| NodeType { target, instance_type }));
        let mut node_types: Vec<_> = node_types.collect();
        let largest = |node_types: &[NodeType], axis: usize| {
            node_types.iter().copied().max_by_key(|each| supply.room(*each)[axis])
        };
        // An axis on which no type at all is large enough makes the clearest reason, so such axes are checked first.
        let mut axes: Vec<_> = (0..size.len()).collect();
        axes.sort_by_key(|axis| {
            largest(&node_types, *axis).is_some_and(|each| supply.room(each)[*axis] >= size[*axis])
        });
        for (passed, axis) in axes.into_iter().enumerate() {
            let nearest = largest(&node_types, axis);
            node_types.retain(|each| supply.room(*each)[axis] >= size[axis]);
            if let Some(nearest) = nearest.filter(|_| node_types.is_empty()) {
                let among = if passed == 0 { "" } else { " with enough of the rest" };
                return Err(self.shortfall(axis, supply.instance_type(nearest), supply.room(nearest)[axis], among));
            }
        }
        debug_assert!(node_types.iter().all(|each| fits(size, supply.room(*each))));
        if !node_types.iter().any(|each| quotas.covers(supply, *each)) {
            let cheapest_first = |a: &&NodeType, b: &&NodeType| supply.base_cost(**a).total_cmp(&supply.base_cost(**b));
            let mut node_types = Vec::from_iter(&node_types);
            node_types.sort_by(cheapest_first);
            let objection = node_types.into_iter().find_map(|each| quotas.objection(supply, *each));
            return Err(objection.unwrap_or("its capacity reservations are full".into()));
        }
        if selection::cheapest(supply, quotas, feasible, size).is_none() {
            let short = feasible
                .targets()
                .map(|(target, _)| MinValuesCover::of(supply, quotas, feasible, target, size).lacking);
            return Err(format!(
                "minValues requirement is not met for label(s) {}",
                short.min_by_key(Vec::len).unwrap_or_default().join(", ")
            ));
        }
        Ok(())
    }

    fn shortfall(&self, axis: usize, nearest: &InstanceType, room: i64, among: &str) -> String {
        const GIB: f64 = (1_u64 << 30) as f64;
        let (dimensions, needed) = (self.context.dimensions, self.shape.size[axis]);
        if dimensions.resources.get(axis).is_some_and(|name| devices::is_made_up(name)) {
            let (pool, claims) = (self.pool.object.name(), devices::claims_in(&self.shape.needs.requests));
            return format!(
                "no instance type that pool {pool} allows{among} is known to have the devices for resource claim {}",
                claims.unwrap_or_default()
            );
        }
        // The two amounts are rounded away from each other, so that a near miss never reads as a fit.
        let gibibytes = |bytes: i64, round: fn(f64) -> f64| round(bytes as f64 / GIB * 100.0) / 100.0;
        let (needed, room) = match dimensions.resources.get(axis).copied() {
            Some(resources::CPU) => {
                (format!("{} CPU", Quantity::from_millis(needed).as_f64()), Quantity::from_millis(room).as_f64())
            }
            Some(name @ (resources::MEMORY | resources::EPHEMERAL_STORAGE)) => {
                (format!("{} GiB of {name}", gibibytes(needed, f64::ceil)), gibibytes(room, f64::floor))
            }
            Some(name) => (format!("{needed} {name}"), room as f64),
            None => (format!("{needed} volumes of {}", dimensions.driver(axis).unwrap_or_default()), room as f64),
        };
        let allows = format!("that pool {} allows{among}", self.pool.object.name());
        let class = &self.pool.object.spec.template.spec.node_class_ref.name;
        let uses_local_disks = |it: &EC2NodeClass| it.name() == class && it.spec.instance_store_policy.is_some();
        let is_volume = dimensions.resources.get(axis) == Some(&resources::EPHEMERAL_STORAGE)
            && !self.context.snapshot.classes.iter().any(uses_local_disks);
        let nearest = match room > 0.0 {
            _ if is_volume && nearest.extras.volume.is_some() => {
                format!("the largest volume of node class {class} leaves {room} free. Raise its {}", keys::VOLUME_SIZE)
            }
            _ if is_volume => format!(
                "the volume of node class {class} leaves {room} free on any type. Raise its volumeSize in \
                 blockDeviceMappings, or set instanceStorePolicy: RAID0"
            ),
            true => format!("the largest type {allows} ({}) has {room} free", nearest.name),
            false => format!("no type {allows} has any"),
        };
        format!("no instance type has enough resources: needs {needed}; {nearest}")
    }
}
