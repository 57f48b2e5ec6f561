//! `joiner dump`: writes what the controllers would read of a cluster, for `joiner replay`.

mod redact;
mod user_data;

use std::io::Write;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use joiner_cluster::{Cluster, Error, ListParams, Object};
use joiner_core::api::{CapacityBuffer, EC2NodeClass, NodeClaim, NodeOverlay, NodePool};
use k8s_openapi::api::{apps, batch, core, policy, resource, storage};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::user_data::Hashes;
use crate::cluster::ClusterOptions;

const VERSION: u32 = 1;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Deserialize)]
pub(crate) struct Dump {
    pub time: Timestamp,
    /// Where Joiner keeps its ConfigMaps.
    pub namespace: String,
    /// Kubernetes objects. They are kept as text, which takes less memory than parsed JSON.
    pub items: Vec<Box<RawValue>>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    options.cluster.connected(async |cluster| read(cluster).await)?.write(out)
}

impl Dump {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let Head { version } = serde_json::from_str(text)?;
        ensure!(version <= VERSION, "its format has version {version}, which needs a later release of joiner");
        Ok(serde_json::from_str(text)?)
    }

    /// One object on each line, so that `grep` and `diff` work on it.
    fn write(&self, out: &mut impl Write) -> Result<()> {
        let (time, namespace) = (json!(self.time), json!(self.namespace));
        write!(out, r#"{{"version":{VERSION},"time":{time},"namespace":{namespace},"items":["#)?;
        for (at, item) in self.items.iter().enumerate() {
            write!(out, "{}\n{item}", if at == 0 { "" } else { "," })?;
        }
        Ok(writeln!(out, "\n]}}")?)
    }
}

async fn read(cluster: &Cluster) -> Result<Dump, Error> {
    let time = cluster.now();
    let mut reader = Reader { cluster, hashes: Hashes::default(), items: Vec::new() };
    reader.classes().await?;
    reader.list::<NodePool>().await?;
    reader.list::<NodeOverlay>().await?;
    reader.list::<CapacityBuffer>().await?;
    // Claims, nodes and then pods, as the planner reads them: none is older than what refers to it.
    reader.list::<NodeClaim>().await?;
    reader.list::<core::v1::Node>().await?;
    reader.list::<core::v1::Pod>().await?;
    reader.list::<core::v1::Namespace>().await?;
    reader.list::<core::v1::PersistentVolume>().await?;
    reader.list::<core::v1::PersistentVolumeClaim>().await?;
    reader.list::<core::v1::PodTemplate>().await?;
    reader.list::<core::v1::ReplicationController>().await?;
    reader.list::<core::v1::ResourceQuota>().await?;
    reader.list::<core::v1::Service>().await?;
    reader.list::<apps::v1::DaemonSet>().await?;
    reader.list::<apps::v1::Deployment>().await?;
    reader.list::<apps::v1::ReplicaSet>().await?;
    reader.list::<apps::v1::StatefulSet>().await?;
    reader.list::<batch::v1::Job>().await?;
    reader.list::<policy::v1::PodDisruptionBudget>().await?;
    reader.list::<resource::v1::DeviceClass>().await?;
    reader.list::<resource::v1::ResourceClaim>().await?;
    reader.list::<resource::v1::ResourceClaimTemplate>().await?;
    reader.list::<resource::v1::ResourceSlice>().await?;
    reader.list::<storage::v1::CSINode>().await?;
    reader.list::<storage::v1::StorageClass>().await?;
    reader.list::<storage::v1::VolumeAttachment>().await?;
    reader.definition::<NodeClaim>().await?;
    reader.definition::<NodePool>().await?;
    cluster.config_maps_for_planning().await?.iter().for_each(|map| reader.add(json!(map)));
    Ok(Dump { time, namespace: cluster.joiner_namespace().into(), items: reader.items })
}

struct Reader<'a> {
    cluster: &'a Cluster,
    hashes: Hashes,
    items: Vec<Box<RawValue>>,
}

impl Reader<'_> {
    fn add(&mut self, mut object: Value) {
        redact::object(&mut object);
        self.hashes.apply_to(&mut object);
        self.items.push(serde_json::value::to_raw_value(&object).expect("a Value is JSON"));
    }

    /// The controllers act on an object that they cannot read too, so it is kept.
    async fn visit<K: Object>(&mut self, mut add: impl FnMut(&mut Self, K)) -> Result<(), Error> {
        let cluster = self.cluster;
        let unreadable = match cluster.visit(ListParams::default(), |object| add(self, object)).await {
            // An older cluster, or one without this CRD.
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        for mut object in unreadable.into_iter().map(|it| it.json) {
            (object["apiVersion"], object["kind"]) = (json!(K::api_version(&())), json!(K::kind(&())));
            user_data::remove_from_unreadable(&mut object);
            self.add(object);
        }
        Ok(())
    }

    async fn list<K: Object>(&mut self) -> Result<(), Error> {
        self.visit(|reader, object: K| reader.add(json!(object))).await
    }

    async fn classes(&mut self) -> Result<(), Error> {
        self.visit(|reader, mut class: EC2NodeClass| {
            reader.hashes.remove_user_data(&mut class);
            reader.add(json!(class));
        })
        .await
    }

    /// All that matters of a CRD is whether it is being deleted.
    async fn definition<K: Object>(&mut self) -> Result<(), Error> {
        let name = format!("{}.{}", K::plural(&()), K::group(&()));
        if let Some(CustomResourceDefinition { metadata, .. }) = self.cluster.get(&name).await? {
            self.add(json!(CustomResourceDefinition { metadata, ..Default::default() }));
        }
        Ok(())
    }
}
