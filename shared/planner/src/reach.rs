//! Which machines and which present nodes a pod's rules on labels and taints allow.

use std::collections::{BTreeMap, HashMap};
use std::ops::Index;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use joiner_core::api::taints;
use joiner_core::requirements::{Requirement, Requirements};
use joiner_core::snapshot::NodeRules;
use k8s_openapi::api::core::v1::Taint;

use super::hosts::Host;
use super::supply::{Machine, Site, Supply};

/// A test of a node that does not depend on what else is planned.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeFilter<'a> {
    /// A node meets one term of each list.
    pub terms: Vec<&'a [Requirements]>,
    /// Labels that it must have.
    pub keys: Vec<&'a str>,
    /// Whose tolerations apply. Without any, taints do not matter.
    pub tolerations: Option<&'a NodeRules>,
    pub minds_prefer_no_schedule: bool,
    pub with_daemons: Vec<usize>,
    pub without_daemons: Vec<usize>,
    /// These pools' new nodes are ruled out, but not those that they have.
    pub without_pools: Vec<&'a str>,
}

impl NodeFilter<'_> {
    pub fn untolerated<'t>(&self, taints: &'t [Taint]) -> Option<&'t Taint> {
        let rules = self.tolerations?;
        let matters = |taint: &Taint| self.minds_prefer_no_schedule || taint.effect != taints::PREFER_NO_SCHEDULE;
        taints.iter().find(|taint| matters(taint) && !rules.tolerates(taint))
    }

    pub fn admits(&self, host: &Host, daemons: &FixedBitSet) -> bool {
        self.untolerated(&host.taints).is_none()
            && self.terms.iter().all(|terms| host.meets_any(terms))
            && self.keys.iter().all(|key| host.label(key).is_some())
            && self.with_daemons.iter().all(|daemon| daemons.contains(*daemon))
            && !self.without_daemons.iter().any(|daemon| daemons.contains(*daemon))
    }

    pub fn types_at(&self, site: &Site) -> FixedBitSet {
        if self.untolerated(site.pool.taints()).is_some() || self.without_pools.contains(&site.pool.object.name()) {
            return site.pool.shelf.no_types();
        }
        let mut types = site.types.clone();
        self.terms.iter().for_each(|terms| types.intersect_with(&site.types_meeting_any(terms)));
        self.keys.iter().for_each(|key| site.narrow(&mut types, key, &Requirement::exists()));
        self.with_daemons.iter().for_each(|daemon| types.intersect_with(&site.daemons[*daemon]));
        self.without_daemons.iter().for_each(|daemon| types.difference_with(&site.daemons[*daemon]));
        types
    }
}

/// A set of machines: instance types by site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Reach(BTreeMap<usize, FixedBitSet>);

impl Reach {
    pub fn of(filter: &NodeFilter, supply: &Supply) -> Self {
        supply.sites.iter().map(|site| filter.types_at(site)).enumerate().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn sites(&self) -> impl Iterator<Item = (usize, &FixedBitSet)> {
        self.0.iter().map(|(site, types)| (*site, types))
    }

    pub fn types_at(&self, site: usize) -> Option<&FixedBitSet> {
        self.0.get(&site)
    }

    pub fn contains(&self, machine: Machine) -> bool {
        self.types_at(machine.site).is_some_and(|types| types.contains(machine.instance_type))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.sites().filter_map(|(site, types)| Some((site, types & other.types_at(site)?))).collect()
    }

    pub fn insert(&mut self, site: usize, types: FixedBitSet) {
        if !types.is_clear() {
            self.0.entry(site).and_modify(|present| present.union_with(&types)).or_insert(types);
        }
    }
}

impl FromIterator<(usize, FixedBitSet)> for Reach {
    fn from_iter<I: IntoIterator<Item = (usize, FixedBitSet)>>(sites: I) -> Self {
        Self(sites.into_iter().filter(|(_, types)| !types.is_clear()).collect())
    }
}

pub(super) type ReachId = usize;

/// Numbers each distinct reach, so that pods which reach the same machines can be seen to.
#[derive(Default)]
pub(super) struct Reaches {
    all: Vec<Rc<Reach>>,
    ids: HashMap<Rc<Reach>, ReachId>,
    intersections: HashMap<(ReachId, ReachId), ReachId>,
}

impl Reaches {
    pub fn id(&mut self, reach: Reach) -> ReachId {
        *self.ids.entry(Rc::new(reach)).or_insert_with_key(|reach| {
            self.all.push(reach.clone());
            self.all.len() - 1
        })
    }

    pub fn intersection(&mut self, a: ReachId, b: ReachId) -> ReachId {
        if a == b {
            return a;
        }
        if let Some(known) = self.intersections.get(&(a, b)) {
            return *known;
        }
        let both = self.id(self[a].intersection(&self[b]));
        self.intersections.insert((a, b), both);
        both
    }
}

impl Index<ReachId> for Reaches {
    type Output = Reach;

    fn index(&self, id: ReachId) -> &Reach {
        &self.all[id]
    }
}
