//! What a plan is made from: files, a live cluster, or files laid over a live cluster.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_core::api::{ClassKind, EC2NodeClass, condition};
use joiner_core::catalog::{Catalog, InstanceType, KnownValues};
use joiner_core::config::Config;
use joiner_core::manifest::{Applied, Manifests};
use joiner_core::nodeclass;
use joiner_core::requirements::Requirements;
use joiner_core::snapshot::Snapshot;
use joiner_planner::{Market, Plan, Settings};

use crate::cluster::{ClusterOptions, Live, NO_CATALOG};
use crate::prices::{self, PriceOptions};
use crate::settings::SettingOptions;
use crate::{cluster_wide, files, zones};

const MAX_VALUES_NAMED: usize = 10;

#[derive(clap::Args)]
pub(crate) struct InputOptions {
    /// A YAML or JSON file, a folder of them, or - for standard input
    ///
    /// Without it, the live cluster is read. An object that is given twice counts once, and the later wins. The
    /// limits are 8 MiB an object, 100 levels of nesting, 250,000 pods and 160,000 other objects.
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Read the folders within each folder too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Lay the files over the live cluster; --context and --kubeconfig imply it
    #[arg(long)]
    live: bool,
    /// The Savings Plans and Reserved Instances to plan with, in place of the ConfigMap joiner-commitments
    #[arg(long, value_name = "FILE")]
    commitments: Option<PathBuf>,
    /// Plan for this time, such as 2027-01-04T08:00+01:00, to see what the schedules ask for then
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    #[command(flatten)]
    pub prices: PriceOptions,
    #[command(flatten)]
    pub settings: SettingOptions,

    #[command(flatten)]
    pub cluster: ClusterOptions,
}

pub(crate) struct Input {
    pub snapshot: Snapshot,
    pub catalog: Catalog,
    pub market: Market,
    /// What the market was made from, by node class and sorted by name.
    pub types: BTreeMap<String, Vec<InstanceType>>,
    pub settings: Settings,
    pub config: Config,
    pub now: Timestamp,
    /// Whether the pools are a proposal, made from managed node groups.
    pub is_proposal: bool,
    /// For a pod or a manifest that names none.
    pub namespace: String,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

impl Input {
    /// For the real pods, and then for the CapacityBuffers' virtual ones.
    pub(crate) fn plan(&self) -> Plan {
        let Self { snapshot, market, settings, now, .. } = self;
        let mut plan = joiner_planner::plan(snapshot, market, settings, *now);
        let buffers = joiner_planner::plan_buffers(snapshot, market, settings, *now, &plan);
        plan.nodes.extend(buffers.nodes);
        plan.assignments.extend(buffers.assignments.into_iter().filter(|assignment| !assignment.name().is_empty()));
        plan.unschedulable.extend(buffers.unschedulable);
        plan
    }
}

impl InputOptions {
    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub(crate) fn names_a_cluster(&self) -> bool {
        self.live || self.cluster.is_given()
    }

    pub(crate) fn load(&self) -> Result<Input> {
        let is_live = !self.has_files() || self.names_a_cluster();
        let namespace = self.cluster.default_namespace(is_live)?;
        let mut manifests = Manifests::new(&namespace);
        files::read_into(&mut manifests, &self.files, self.recursive)?;
        if manifests.uses(ClassKind::JOINER) {
            ClassKind::JOINER.serve();
        }
        let live = if is_live { Some(self.cluster.read(&self.settings, &manifests.buffer_sources())?) } else { None };
        if let Some(path) = &self.commitments {
            manifests.set_commitments(
                &path.display().to_string(),
                &read_commitments(path).with_context(|| format!("reading {}", path.display()))?,
            )?;
        }
        Input::new(manifests, live, &self.prices, &self.settings, namespace, self.at.unwrap_or_else(Timestamp::now))
    }
}

impl Input {
    pub(crate) fn new(
        manifests: Manifests,
        live: Option<Live>,
        prices: &PriceOptions,
        settings: &SettingOptions,
        namespace: String,
        now: Timestamp,
    ) -> Result<Self> {
        let (is_live, live) = (live.is_some(), live.unwrap_or_default());
        let Applied { mut snapshot, node_overlays, notes, is_proposal } = manifests.apply_to(live.base)?;
        let mut notes = [live.notes, notes].concat();
        let mut catalog = prices.catalog(live.catalog, &mut notes)?;
        if !is_live && !prices.has_file() {
            catalog = zones::follow_files(catalog, &snapshot, &mut notes);
        }
        if catalog.prices_are_estimates() && notes.iter().any(|note| note == NO_CATALOG) {
            prices::read_from_aws(&mut catalog, &mut notes);
        }
        for zone in catalog.shifted_zones() {
            notes.push(format!("{zone} is under a zonal shift, so nothing launches there"));
        }
        let config = settings.over(live.variables)?;
        snapshot.prepare(&config, now);
        notes.extend(cluster_wide::notes(&snapshot, &config, now));
        notes.extend(assumptions(&snapshot, &catalog, config.reserved_capacity));
        notes.extend(on_buffers(&snapshot, &config));
        let mut types = BTreeMap::new();
        for mut class in snapshot.classes.iter().filter(|class| is_usable(class)).cloned() {
            if let Err(fault) = nodeclass::validate_expressions(&class, &config) {
                notes.push(format!("EC2NodeClass {:?} launches nothing: {fault}", class.name()));
                continue;
            }
            config.narrow(&mut class);
            let mut own = catalog.resolve(&class, &live.shortages, &live.observed, &config.catalog, now);
            snapshot.devices.add_to_types(class.name(), &mut own);
            types.insert(class.name().to_owned(), own);
        }
        notes.extend(unmatched_values(&snapshot, &KnownValues::among(types.values().flatten())));
        let mut market = Market::new(types.clone());
        if config.node_overlay {
            market = market.with_overlays(&node_overlays, &snapshot.pools);
            notes.extend(live.overlay_notes);
            notes.extend(
                market.overlays().rejections().map(|(name, why)| format!("NodeOverlay {name} is ignored: {why}")),
            );
        } else if !node_overlays.is_empty() {
            notes.push("NodeOverlays are ignored while their gate is off; see --feature-gates NodeOverlay".into());
        }
        let settings = Settings::of(&config);
        Ok(Self { market, snapshot, catalog, types, settings, config, now, is_proposal, namespace, notes })
    }
}

/// A ConfigMap holds no more than 1 MiB.
fn read_commitments(path: &Path) -> Result<String> {
    files::read_text(File::open(path)?, 1)
}

/// A class that nothing has judged yet gets the benefit of the doubt.
fn is_usable(class: &EC2NodeClass) -> bool {
    !class.is_deleting() && !class.condition(condition::READY).is_some_and(|ready| ready.is_false())
}

/// Notes on what a plan has to assume because the input does not say.
fn assumptions(snapshot: &Snapshot, catalog: &Catalog, uses_reservations: bool) -> Vec<String> {
    let mut notes = Vec::new();
    for class in &snapshot.classes {
        notes.extend(on_reservations(class, catalog, uses_reservations));
        if class.spec.resolved_ami_family() == Some("Custom") {
            notes.push(format!(
                "EC2NodeClass {:?} has a custom image, which is taken to size its nodes as Amazon Linux does",
                class.name()
            ));
        }
    }
    if snapshot.pods.iter().any(|pod| snapshot.volumes.lacks_attach_limit(pod)) {
        notes.push("some nodes have no CSINode with a limit for EBS volumes, so their limits are estimates".into());
    }
    if snapshot.daemon_sets.is_empty() && snapshot.pods.iter().any(|pod| pod.is_daemon) {
        notes.push("no DaemonSet was found, so those of new nodes are inferred from the pods of running ones".into());
    }
    notes
}

fn unmatched_values(snapshot: &Snapshot, known: &KnownValues) -> Vec<String> {
    let pools = snapshot.pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
    let of_pools =
        pools.flat_map(|pool| known.check_pool(pool).into_iter().map(|it| format!("NodePool {:?}: {it}", pool.name())));
    let (mut needs, mut named) = (HashSet::new(), HashSet::new());
    let pods = snapshot.pods.iter().filter(|pod| pod.is_provisionable && needs.insert(Arc::as_ptr(&pod.needs)));
    let values = pods.flat_map(|pod| {
        let requirements = pod.needs.node.terms.iter().chain(&pod.needs.node.preferred).flat_map(Requirements::iter);
        requirements.flat_map(move |(key, wanted)| {
            wanted.finite_values().into_iter().flatten().map(move |value| (key, value, pod))
        })
    });
    let of_pods = values.filter(|(key, value, _)| named.insert((*key, *value)));
    let of_pods =
        of_pods.filter_map(|(key, value, pod)| Some(format!("pod {}: {}", pod.full_name(), known.check(key, value)?)));
    of_pools.chain(of_pods).take(MAX_VALUES_NAMED).collect()
}

fn on_buffers(snapshot: &Snapshot, config: &Config) -> Vec<String> {
    if !config.capacity_buffer && !snapshot.buffers.objects.is_empty() {
        return vec!["CapacityBuffers are ignored while their gate is off; see --feature-gates CapacityBuffer".into()];
    }
    let faults = snapshot.buffers.resolved.iter().filter_map(|it| Some((it.object.name(), &it.pods.as_ref().err()?.1)));
    faults.map(|(name, why)| format!("CapacityBuffer {name} is ignored: {why}")).collect()
}

fn on_reservations(class: &EC2NodeClass, catalog: &Catalog, uses_reservations: bool) -> Option<String> {
    let (name, reservations) = (class.name(), &class.status.capacity_reservations);
    let is_unknown = |id: &&str| !catalog.reservation_counts().contains_key(*id);
    let unknown: Vec<_> = reservations.iter().map(|each| each.id.as_str()).filter(is_unknown).collect();
    if reservations.is_empty() && class.spec.capacity_reservation_selector_terms.is_empty() {
        None
    } else if !uses_reservations {
        Some(format!("EC2NodeClass {name:?} has capacity reservations, but the ReservedCapacity gate is off"))
    } else if reservations.is_empty() {
        Some(format!("EC2NodeClass {name:?} selects capacity reservations, but its status lists none, so none is used"))
    } else {
        (!unknown.is_empty()).then(|| {
            format!(
                "the free slots of EC2NodeClass {name:?}'s capacity reservations are unknown, so no reserved node is \
                 planned in {}; only the catalog that Joiner keeps in a cluster has them",
                unknown.join(", ")
            )
        })
    }
}
