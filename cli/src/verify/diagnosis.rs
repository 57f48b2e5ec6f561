//! Why a step failed, from what AWS and the cluster show.

use anyhow::Result;
use joiner_cluster::Cluster;
use joiner_core::api::{Condition, EC2NodeClass};
use k8s_openapi::api::core::v1::Pod;

use crate::aws::cloudformation::Stack;
use crate::aws::ec2::Instance;
use crate::aws::eks::EksCluster;
use crate::network::{Routes, WayOut, admits_https};
use crate::stack::Target;

/// A node asks EC2 for its name, and pulls the images of its network from ECR, whose layers are in S3.
const NODE_SERVICES: [&str; 4] = ["ec2", "ecr.api", "ecr.dkr", "s3"];

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Failure {
    pub cause: String,
    pub remedy: String,
}

impl Failure {
    pub(super) fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    pub(super) fn unforeseen(error: &anyhow::Error) -> Self {
        Self::new(format!("{error:#}"), "See that you may do this, in AWS and in the cluster, and try again.")
    }

    /// The condition `LaunchesFailing` ends with its remedy.
    pub(super) fn of_launch(condition: &Condition) -> Self {
        let first = condition.message.split("; ").next().unwrap_or_default();
        let (cause, remedy) = first.rsplit_once(". ").unwrap_or((first, "See docs/guides/troubleshooting.md"));
        Self::new(cause, remedy)
    }
}

/// The first of the stack's functions that the cluster would not let in.
pub(super) async fn function_without_entry(target: &Target, stack: &Stack) -> Result<Option<Failure>> {
    let (resources, entries) =
        tokio::try_join!(target.aws.stack_resources(&stack.stack_id), target.aws.access_entries(&target.cluster))?;
    let lacking = resources.iter().find_map(|entry| {
        let function = entry.logical_resource_id.strip_suffix("AccessEntry")?;
        let role =
            &resources.iter().find(|it| it.logical_resource_id == format!("{function}Role"))?.physical_resource_id;
        (!entries.iter().any(|arn| arn.rsplit('/').next() == Some(role))).then(|| (function.to_lowercase(), role))
    });
    Ok(lacking.map(|(function, role)| {
        Failure::new(
            format!("The {function} function's role {role} has no access entry"),
            format!(
                "Run: aws eks create-access-entry --cluster-name {} --principal-arn ITS_ARN --kubernetes-groups joiner:{function}",
                target.cluster
            ),
        )
    }))
}

/// For an instance that runs, and has not become a ready node.
pub(super) async fn not_joined(
    target: &Target,
    eks: &EksCluster,
    class: &EC2NodeClass,
    instance: &Instance,
) -> Result<Failure> {
    let (aws, vpc, subnet) = (&target.aws, &eks.resources_vpc_config, &instance.subnet_id);
    let mut suspects = Vec::new();
    if let Some(role) = aws.role_of_profile(class.status.instance_profile.as_deref().unwrap_or_default()).await?
        && !aws.access_entries(&eks.name).await?.contains(&role)
    {
        let failure = Failure::new(
            format!("The node's role {role} has no access entry"),
            format!(
                "Run: aws eks create-access-entry --cluster-name {} --principal-arn {role} --type EC2_LINUX",
                eks.name
            ),
        );
        // Otherwise aws-auth may let it in, and the network is looked at first.
        if eks.access_config.authentication_mode == "API" {
            return Ok(failure);
        }
        suspects.push(failure);
    }
    let groups: Vec<_> = instance.group_set.item.iter().map(|it| it.group_id.clone()).collect();
    let at_endpoint = vpc.control_plane_groups();
    if vpc.endpoint_private_access && !admits_https(&aws.security_groups(&[("group-id", &at_endpoint)]).await?, &groups)
    {
        return Ok(Failure::new(
            format!(
                "The cluster's security groups ({}) do not let port 443 in from the node's ({})",
                at_endpoint.join(", "),
                groups.join(", ")
            ),
            "In the class's securityGroupSelectorTerms, select the groups that the cluster's working nodes have.",
        ));
    }
    let routes = Routes::read(aws, &vpc.vpc_id).await?;
    let is_public =
        aws.subnets(&[("subnet-id", std::slice::from_ref(subnet))]).await?.iter().any(|it| it.map_public_ip_on_launch);
    let (way_out, lacking) = (routes.way_out(subnet), routes.without_endpoint(&NODE_SERVICES).join(", "));
    let has_address = class.spec.associate_public_ip_address.unwrap_or(is_public);
    if (way_out == WayOut::None || (way_out == WayOut::InternetGateway && !has_address)) && !lacking.is_empty() {
        let why = if way_out == WayOut::None {
            "has no default route"
        } else {
            "has only an internet gateway, and the node no public address"
        };
        return Ok(Failure::new(
            format!("The node's subnet {subnet} {why}"),
            format!("Select subnets with a route to a NAT gateway, or add VPC endpoints for {lacking}."),
        ));
    }
    Ok(suspects.pop().unwrap_or_else(|| {
        Failure::new(
            format!("{} did not become a ready node, though its access entry, security groups and route look right", instance.instance_id),
            format!(
                "Look at the class's userData, the subnet's network ACL, the endpoint's allowed addresses and the VPC CNI. \
                 For a short while: aws ec2 get-console-output --latest --instance-id {}",
                instance.instance_id
            ),
        )
    }))
}

pub(super) fn not_running(pod: Option<&Pod>) -> Failure {
    let status = pod.and_then(|pod| pod.status.as_ref());
    let mut containers = status.iter().flat_map(|it| it.container_statuses.iter().flatten());
    let waiting = containers.find_map(|it| it.state.as_ref()?.waiting.as_ref());
    let (reason, message) = waiting.map(|it| (it.reason.as_deref(), it.message.as_deref())).unwrap_or_default();
    match reason {
        Some(reason @ ("ErrImagePull" | "ImagePullBackOff")) => Failure::new(
            format!("{reason}: {}", message.unwrap_or_default()),
            "Give --image, with a copy of BusyBox in a registry that the nodes can reach.",
        ),
        _ if pod.is_none() => {
            Failure::new("The pod was not bound to the node", "Look for a policy that changes or refuses pods.")
        }
        _ => Failure::new(
            format!("The pod did not start: {}", message.or(reason).unwrap_or("the kubelet gave no reason")),
            "See that the VPC CNI runs on the node, and that the subnet has free addresses.",
        ),
    }
}

pub(super) async fn no_dns(kube: &Cluster) -> Result<Failure> {
    let servers: Vec<Pod> = kube.list_in("kube-system", "k8s-app=kube-dns").await?;
    Ok(if servers.iter().any(is_ready) {
        Failure::new(
            "The pod cannot reach CoreDNS, which is ready on other nodes",
            "Let TCP and UDP port 53 in from the class's security groups to those of the nodes that run CoreDNS.",
        )
    } else {
        Failure::new("No CoreDNS pod is ready", "Give CoreDNS a node, such as by applying a NodePool, and try again.")
    })
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}
