//! What the launches of one invocation share: shortages, instance types, subnets' addresses and templates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use joiner_cloud::Cloud;
use joiner_cluster::Cluster;
use joiner_controllers::backoff;
use joiner_core::api::{EC2NodeClass, NodeClaim};
use joiner_core::catalog::{CapacityType, Diagnosis, InstanceType, Shortage, Shortages};
use joiner_core::launch::{self, FreeAddresses, Order, Prepared, Refusal, Rejection, Surroundings, Template};
use tokio::sync::OnceCell;

use super::{Inputs, locked};

const MAX_NAMES_LOGGED: usize = 40;

pub(super) struct Supply<'a> {
    cluster: &'a Cluster,
    cloud: &'a dyn Cloud,
    inputs: Inputs<'a>,
    stock: Mutex<Stock>,
    addresses_read: OnceCell<()>,
    addresses: Mutex<FreeAddresses>,
    templates: Mutex<BTreeMap<String, Arc<OnceCell<()>>>>,
    /// By claim, the rejections that were last logged.
    logged: Mutex<BTreeMap<String, Vec<Rejection>>>,
    /// Launches that save at once would only conflict with each other.
    saving: tokio::sync::Mutex<()>,
}

struct Stock {
    shortages: Shortages,
    /// By class, and by pool where an overlay selects it, as resolved with those shortages.
    instance_types: BTreeMap<(String, Option<String>), Arc<[InstanceType]>>,
}

impl<'a> Supply<'a> {
    pub(super) fn new(cluster: &'a Cluster, cloud: &'a dyn Cloud, mut inputs: Inputs<'a>) -> Self {
        let stock = Stock { shortages: std::mem::take(&mut inputs.shortages), instance_types: BTreeMap::new() };
        Self {
            cluster,
            cloud,
            inputs,
            stock: stock.into(),
            addresses_read: OnceCell::new(),
            addresses: Mutex::default(),
            templates: Mutex::default(),
            logged: Mutex::default(),
            saving: tokio::sync::Mutex::default(),
        }
    }

    pub(super) async fn prepare(&self, claim: &NodeClaim) -> Result<Prepared, Refusal> {
        self.addresses_read.get_or_init(|| self.read_addresses()).await;
        let instance_types = self.instance_types(claim);
        let around = Surroundings {
            cluster: self.inputs.details,
            class: self.class_of(claim),
            config: self.inputs.config,
            overlays: &self.inputs.overlays,
            instance_types: &instance_types,
            shortages: &locked(&self.stock).shortages,
            free_addresses: &locked(&self.addresses),
            now: self.cluster.now(),
        };
        let mut rejections = Vec::new();
        let prepared = launch::prepare(claim, around, &mut rejections);
        self.log_new(claim, rejections);
        prepared
    }

    fn log_new(&self, claim: &NodeClaim, rejections: Vec<Rejection>) {
        let earlier = locked(&self.logged).insert(claim.name().to_owned(), rejections.clone()).unwrap_or_default();
        for Rejection { filter, instance_types } in rejections.into_iter().filter(|it| !earlier.contains(it)) {
            let rejected = instance_types[..instance_types.len().min(MAX_NAMES_LOGGED)].join(",");
            let (claim, count) = (claim.name(), instance_types.len());
            tracing::info!(claim, filter, count, rejected, "filter rejected instance types");
        }
    }

    /// An instance outlives its class, so a missing class gets the defaults.
    pub(super) fn instance_types(&self, claim: &NodeClaim) -> Arc<[InstanceType]> {
        let Stock { shortages, instance_types } = &mut *locked(&self.stock);
        let pool = claim.pool_name().filter(|pool| self.inputs.overlays.selects(pool));
        let resolve = || {
            let absent = EC2NodeClass::default();
            let class = self.class_of(claim).unwrap_or(&absent);
            let mut types = self.inputs.types.of(class, shortages, self.cluster.now());
            if let Some(pool) = pool {
                self.inputs.overlays.apply(pool, &mut types);
            }
            types.into()
        };
        instance_types
            .entry((claim.spec.node_class_ref.name.clone(), pool.map(Into::into)))
            .or_insert_with(resolve)
            .clone()
    }

    fn class_of(&self, claim: &NodeClaim) -> Option<&'a EC2NodeClass> {
        self.inputs.classes.iter().find(|class| class.name() == claim.spec.node_class_ref.name)
    }

    async fn read_addresses(&self) {
        let subnets: BTreeSet<_> = self.inputs.classes.iter().flat_map(FreeAddresses::needed_for).collect();
        let subnets: Vec<_> = subnets.into_iter().map(str::to_owned).collect();
        if subnets.is_empty() {
            return;
        }
        match self.cloud.subnet_free_addresses(&subnets).await {
            Ok(counts) => *locked(&self.addresses) = FreeAddresses::new(counts),
            Err(error) => tracing::warn!(%error, "choosing subnets without their free addresses"),
        }
    }

    pub(super) fn hold_addresses(&self, prepared: &Prepared) {
        locked(&self.addresses).hold(prepared);
    }

    pub(super) fn release_addresses(&self, prepared: &Prepared, used: Option<&str>) {
        locked(&self.addresses).release(prepared, used);
    }

    pub(super) async fn ensure_templates(&self, templates: &[Template]) -> joiner_cloud::Result<()> {
        let ensure = |template| async move {
            let ensured = locked(&self.templates).entry(Template::name(template)).or_default().clone();
            ensured.get_or_try_init(|| self.cloud.ensure_template(template)).await.copied()
        };
        try_join_all(templates.iter().map(ensure)).await.map(drop)
    }

    /// Makes an order's templates again. Those of an earlier invocation come back only if the class still yields them.
    /// Returns whether it does, for all of them.
    pub(super) async fn restore_templates(&self, claim: &NodeClaim, order: &Order, at_hand: &[Template]) -> bool {
        let mut templates = at_hand.to_vec();
        if templates.is_empty() {
            templates = self.prepare(claim).await.map(|prepared| prepared.templates).unwrap_or_default();
        }
        let names: BTreeSet<_> = order.request.template_names().collect();
        templates.retain(|template| names.contains(template.name().as_str()));
        locked(&self.templates).retain(|name, _| !names.contains(name.as_str()));
        if let Err(error) = self.ensure_templates(&templates).await {
            tracing::warn!(%error, "cannot restore launch templates");
        }
        templates.len() == names.len()
    }

    /// Returns whether the failure is news. The marks hold for this invocation even if they cannot be stored.
    pub(super) async fn note_failure(
        &self,
        claim: &NodeClaim,
        diagnosis: Option<&Diagnosis>,
        shortages: Vec<Shortage>,
    ) -> bool {
        if !shortages.is_empty() {
            let first = &shortages[..shortages.len().min(MAX_NAMES_LOGGED)];
            tracing::info!(count = shortages.len(), shortages = ?first, "marking shortages");
        } else if diagnosis.is_none() {
            return false;
        }
        let is_news =
            self.change_shortages(|known| known.note_failure(claim, diagnosis, shortages, self.cluster.now()));
        self.try_to_save().await;
        is_news
    }

    /// Returns whether the launch ends a failure of its pool's.
    pub(super) async fn note_launch(&self, claim: &NodeClaim, capacity_type: CapacityType) -> bool {
        let pool = claim.pool_name().unwrap_or_default();
        let is_news = locked(&self.stock).shortages.failures.note_launch(pool, capacity_type, self.cluster.now());
        if is_news {
            self.try_to_save().await;
        }
        is_news
    }

    pub(super) fn should_replan(&self, claim: &NodeClaim, refusals: u32) -> bool {
        backoff::should_replan(claim, refusals, &locked(&self.stock).shortages.failures, self.cluster.now())
    }

    async fn try_to_save(&self) {
        if let Err(error) = self.save_shortages().await {
            tracing::warn!(%error, "cannot store shortages");
        }
    }

    /// Stores the marks, and learns those of other invocations.
    pub(super) async fn save_shortages(&self) -> joiner_cluster::Result<()> {
        let _turn = self.saving.lock().await;
        let ours = locked(&self.stock).shortages.clone();
        let stored = self.cluster.amend(|stored: &mut Shortages| {
            stored.merge(&ours);
            stored.prune(self.cluster.now());
        });
        let stored = stored.await?;
        self.change_shortages(|known| known.merge(&stored));
        Ok(())
    }

    fn change_shortages<T>(&self, change: impl FnOnce(&mut Shortages) -> T) -> T {
        let stock = &mut *locked(&self.stock);
        let before = stock.shortages.clone();
        let outcome = change(&mut stock.shortages);
        if stock.shortages != before {
            stock.instance_types.clear();
        }
        outcome
    }
}
