//! `joiner catalog`: the instance types on sale, or those that one NodePool can launch.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use joiner_core::api::{EC2NodeClass, NodePool};
use joiner_core::catalog::{CapacityType, Catalog, CatalogSettings, InstanceType, ObservedMemory, Shortages};
use joiner_core::labels;
use joiner_core::requirements::Requirements;
use joiner_core::resources::{AMD_GPU, CPU, GAUDI, MEMORY, NEURON, NVIDIA_GPU, PODS, Resources};
use serde::Serialize;

use crate::input::{Input, InputOptions};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// List only what this NodePool can launch. It comes from the files, or else from the cluster
    #[arg(long, value_name = "NAME", alias = "node-pool")]
    nodepool: Option<String>,
    /// The order of the list
    #[arg(long, value_name = "KEY", value_enum, ignore_case = true, default_value_t)]
    sort_by: Order,
    /// How to print the list
    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    output: Format,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Order {
    /// By the cheapest offering, lowest first
    #[default]
    Price,
    /// By family, and then size
    Name,
}

struct Listing {
    types: Vec<InstanceType>,
    are_estimates: bool,
    /// The node class whose sizes these are, in words.
    sized_for: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    name: &'a str,
    labels: BTreeMap<String, String>,
    nitro_sandbox: bool,
    capacity: &'a Resources,
    allocatable: &'a Resources,
    offerings: Vec<Price<'a>>,
    prices_are_estimates: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Price<'a> {
    zone: &'a str,
    capacity_type: CapacityType,
    price_per_hour: f64,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let mut listing = listing(options)?;
    let Listing { types, are_estimates, .. } = &mut listing;
    types.retain(|instance_type| !instance_type.offerings.is_empty());
    types.sort_by_cached_key(|it| {
        (it.requirements.single_value(labels::INSTANCE_FAMILY).map(str::to_owned), it.capacity.get(MEMORY))
    });
    if let Order::Price = options.sort_by {
        let lowest = |it: &InstanceType| it.offerings.iter().map(|offering| offering.price).fold(f64::MAX, f64::min);
        types.sort_by(|a, b| lowest(a).total_cmp(&lowest(b)));
    }
    match options.output {
        Format::Json => output::json(out, &types.iter().map(|it| entry(it, *are_estimates)).collect::<Vec<_>>())?,
        Format::Table => table(out, &listing)?,
    }
    Ok(())
}

fn listing(options: &Options) -> Result<Listing> {
    let (name, has_files) = (options.nodepool.as_deref(), options.input.has_files());
    if name.is_none() && !has_files && !options.input.names_a_cluster() {
        let config = options.input.settings.over(BTreeMap::new())?;
        let mut notes = Vec::new();
        let catalog = options.input.prices.catalog(None, &mut notes)?;
        output::notes(&notes);
        return Ok(of_default_class(&catalog, &config.catalog));
    }
    let input = options.input.load()?;
    output::notes(&input.notes);
    if name.is_none() && !has_files {
        return Ok(of_default_class(&input.catalog, &input.config.catalog));
    }
    of_pool(&input, choose(&input.snapshot.pools, name)?)
}

fn of_default_class(catalog: &Catalog, settings: &CatalogSettings) -> Listing {
    let class = EC2NodeClass::default();
    Listing {
        types: catalog.resolve(&class, &Shortages::default(), &ObservedMemory::default(), settings, Timestamp::now()),
        are_estimates: catalog.prices_are_estimates(),
        sized_for: "a default AL2023 node".into(),
    }
}

fn choose<'a>(pools: &'a [NodePool], name: Option<&str>) -> Result<&'a NodePool> {
    let names = pools.iter().map(NodePool::name).join(", ");
    match (name, pools) {
        (_, []) => bail!("found no NodePool"),
        (None, [only]) => Ok(only),
        (None, _) => bail!("choose a NodePool with --nodepool: {names}"),
        (Some(name), _) => {
            let found = pools.iter().find(|pool| pool.name() == name);
            found.with_context(|| format!("found no NodePool {name}, only {names}"))
        }
    }
}

fn of_pool(input: &Input, pool: &NodePool) -> Result<Listing> {
    let (name, template) = (pool.name(), &pool.spec.template);
    let class = &template.spec.node_class_ref.name;
    let mut wanted =
        Requirements::from_specs(&template.spec.requirements).with_context(|| format!("NodePool {name}"))?;
    wanted.add_all(&Requirements::from_labels(&template.metadata.labels));
    let all = input.types.get(class);
    let all =
        all.with_context(|| format!("NodePool {name} launches nothing: EC2NodeClass {class} is missing or not ready"))?;
    let mut types: Vec<_> = all.iter().filter(|it| it.is_compatible(&wanted)).cloned().collect();
    input.market.overlays().apply(name, &mut types);
    types.iter_mut().for_each(|it| it.offerings.retain(|offering| offering.is_usable(&wanted)));
    if types.iter().all(|it| it.offerings.is_empty()) {
        eprintln!("note: no instance type in stock meets the requirements of NodePool {name}");
    }
    let sized_for = format!("a node of EC2NodeClass {class}");
    Ok(Listing { types, are_estimates: input.catalog.prices_are_estimates(), sized_for })
}

fn entry(instance_type: &InstanceType, prices_are_estimates: bool) -> Entry<'_> {
    let mut labels = instance_type.requirements.labels();
    // These describe a purchase, not the type.
    for key in [labels::REGION, labels::ZONE, labels::ZONE_ID, labels::CAPACITY_TYPE] {
        labels.remove(key);
    }
    // Karpenter's published table has no such label, so it stands apart and the two can be compared.
    let nitro_sandbox = labels.remove(labels::NITRO_SANDBOX).is_some_and(|value| value == "true");
    let prices = instance_type.offerings.iter().map(|offering| Price {
        zone: &offering.zone,
        capacity_type: offering.capacity_type,
        price_per_hour: offering.price,
    });
    Entry {
        name: &instance_type.name,
        labels,
        nitro_sandbox,
        capacity: &instance_type.capacity,
        allocatable: &instance_type.allocatable,
        offerings: prices.collect(),
        prices_are_estimates,
    }
}

fn table(out: &mut impl Write, listing: &Listing) -> io::Result<()> {
    let Listing { types, are_estimates, sized_for } = listing;
    let (on_demand, spot) = if *are_estimates { ("EST. ON-DEMAND", "EST. SPOT") } else { ("ON-DEMAND", "SPOT") };
    let header = ["NAME", "ARCH", "CPU", "MEMORY", "PODS", "ACCELERATORS", on_demand, spot];
    output::table(out, header, 2, types.iter().map(row))?;
    writeln!(out, "\nResources are allocatable on {sized_for}. Prices are dollars an hour in the cheapest zone.")?;
    if *are_estimates {
        writeln!(out, "They are estimates, not AWS's prices: give real ones with --prices.")?;
    }
    Ok(())
}

fn row(instance_type: &InstanceType) -> [String; 8] {
    let allocatable = &instance_type.allocatable;
    let accelerators: i64 = [NVIDIA_GPU, AMD_GPU, GAUDI, NEURON].iter().map(|name| allocatable.get(name).units()).sum();
    let cheapest = |capacity_type| {
        let offerings = instance_type.offerings.iter().filter(|offering| offering.capacity_type == capacity_type);
        offerings.map(|offering| offering.price).reduce(f64::min).map_or("-".into(), |price| format!("{price:.4}"))
    };
    [
        instance_type.name.to_string(),
        instance_type.requirements.single_value(labels::ARCH).unwrap_or_default().into(),
        format!("{:.2}", allocatable.get(CPU).as_f64()),
        format!("{:.2}Gi", allocatable.get(MEMORY).as_f64() / f64::from(1 << 30)),
        allocatable.get(PODS).to_string(),
        if accelerators == 0 { "-".into() } else { accelerators.to_string() },
        cheapest(CapacityType::OnDemand),
        cheapest(CapacityType::Spot),
    ]
}
