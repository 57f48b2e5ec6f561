//! A first node class and NodePool, on the network that the cluster's nodes already use.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use joiner_core::api::ClassKind;
use joiner_core::labels;
use serde_json::{Value, json};

use crate::aws::Aws;
use crate::aws::eks::EksCluster;
use crate::network::{Routes, WayOut};

const DISCOVERY_TAG: &str = "karpenter.sh/discovery";

pub(crate) struct Starter {
    /// The class's.
    pub spec: Value,
    /// Where its subnets and security groups come from.
    pub origin: String,
}

impl Starter {
    /// The control plane's subnets often have no way out, and its primary security group may not reach the nodes' DNS.
    pub(crate) async fn discover(aws: &Aws, eks: &EksCluster, role_arn: &str) -> Result<Self> {
        let (vpc, tag) = (&eks.resources_vpc_config, format!("tag:{DISCOVERY_TAG}"));
        let (name, vpc_id) = ([eks.name.clone()], [vpc.vpc_id.clone()]);
        let (tagged, own_tag) =
            ([(&*tag, &name[..]), ("vpc-id", &vpc_id[..])], [format!("kubernetes.io/cluster/{}", eks.name)]);
        let (subnets, groups, nodes) =
            tokio::try_join!(aws.subnets(&tagged), aws.security_groups(&tagged), aws.instances(("tag-key", &own_tag)))?;
        let by_tag = || (json!([{"tags": {DISCOVERY_TAG: eks.name}}]), "the discovery tag");
        let by_id = |ids: BTreeSet<&String>, origin| (ids.iter().map(|id| json!({"id": id})).collect(), origin);

        let (subnets, of_subnets) = match (&subnets[..], &nodes[..]) {
            ([_, ..], _) => by_tag(),
            (_, [_, ..]) => by_id(nodes.iter().map(|it| &it.subnet_id).collect(), "the running nodes"),
            _ => {
                let routes = Routes::read(aws, &vpc.vpc_id).await?;
                let with = |way| BTreeSet::from_iter(vpc.subnet_ids.iter().filter(|id| routes.way_out(id) == way));
                let best = [WayOut::Private, WayOut::InternetGateway, WayOut::None]
                    .map(with)
                    .into_iter()
                    .find(|it| !it.is_empty());
                by_id(best.unwrap_or_default(), "the control plane")
            }
        };
        // Those of the most common kind of node: all groups together would open more than any node has open.
        let sets = nodes.iter().map(|node| BTreeSet::from_iter(node.group_set.item.iter().map(|it| &it.group_id)));
        let commonest = sets.sorted().dedup_with_count().max_by_key(|(count, _)| *count);
        let (groups, of_groups) = match (&groups[..], commonest) {
            ([_, ..], _) => by_tag(),
            (_, Some((_, ids))) => by_id(ids, "the running nodes"),
            _ => by_id([&vpc.cluster_security_group_id].into(), "the control plane"),
        };
        let spec = json!({
            "role": role_arn.rsplit('/').next(),
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": subnets,
            "securityGroupSelectorTerms": groups,
        });
        Ok(Self {
            spec,
            origin: format!("subnets are those of {of_subnets}, and its security groups those of {of_groups}"),
        })
    }

    pub(crate) fn manifest(&self, kind: ClassKind) -> Result<String> {
        let name = if kind.shares_the_cluster() { "joiner" } else { "default" };
        let class =
            json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "spec": self.spec});
        let pool = json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": name},
            "spec": {
                "limits": {"cpu": 100},
                "disruption": {"consolidateAfter": "5m"},
                "template": {"spec": {
                    "nodeClassRef": {"group": kind.group, "kind": kind.kind, "name": name},
                    "requirements": [
                        {"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]},
                        {"key": labels::ARCH, "operator": "In", "values": ["amd64"]},
                        {"key": labels::INSTANCE_CATEGORY, "operator": "In", "values": ["c", "m", "r"]},
                        {"key": labels::INSTANCE_GENERATION, "operator": "Gt", "values": ["4"]},
                    ],
                }},
            },
        });
        let head = format!(
            "# The class's {}.\n# With `latest`, each new image replaces the nodes. Pin a release in production.\n",
            self.origin
        );
        Ok(head + &crate::output::yaml(&[class, pool])?)
    }
}
