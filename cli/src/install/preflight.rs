//! What would make a deployment stall or Joiner fail later, found before anything is made.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use joiner_cluster::ListParams;
use joiner_controllers::install;
use joiner_core::api::ClassKind;
use joiner_core::config::Config;

use crate::aws::Aws;
use crate::aws::ec2::{Group, Subnet};
use crate::aws::eks::{EksCluster, Vpc};
use crate::cluster::ClusterOptions;
use crate::network::{Routes, WayOut, admits_https};
use crate::stack::{authority_of, has_authority};

/// Each queue's limit and a sweep for each function, with the watcher's overlap.
const CONCURRENCY: u64 = 28;
const OLDEST_MINOR: u32 = 30;
/// S3 takes the installer's answer to CloudFormation.
const SERVICES: [&str; 5] = ["ec2", "eks", "s3", "sqs", "ssm"];
const TIME_FOR_THE_CLUSTER: Duration = Duration::from_secs(10);

type Values = BTreeMap<String, String>;

pub(super) async fn check(
    aws: &Aws,
    eks: &EksCluster,
    values: &Values,
    skips_doubts: bool,
    is_first: bool,
) -> Result<()> {
    let (name, vpc) = (&eks.name, &eks.resources_vpc_config);
    ensure!(
        eks.access_config.authentication_mode.starts_with("API"),
        "{name} takes no access entries. Turn them on, which cannot be undone: aws eks update-cluster-config --name {name} \
         --access-config authenticationMode=API_AND_CONFIG_MAP"
    );
    let minor = eks.version.strip_prefix("1.").and_then(|it| it.parse().ok());
    ensure!(
        minor.is_none_or(|it: u32| it >= OLDEST_MINOR),
        "{name} runs Kubernetes {}; 1.{OLDEST_MINOR} is needed",
        eks.version
    );
    let (subnet_ids, group_ids) = (list(values, "SubnetIds"), list(values, "SecurityGroupIds"));
    ensure!(
        vpc.is_open_to_the_internet() || !subnet_ids.is_empty(),
        "the endpoint of {name} is not open to the internet, so the functions must run in its VPC: give private subnets, \
         as --parameter SubnetIds=subnet-1,subnet-2"
    );
    if skips_doubts {
        return Ok(());
    }

    let mut faults = Vec::new();
    if !subnet_ids.is_empty() {
        let all_groups = [vpc.control_plane_groups(), group_ids.clone()].concat();
        let subnets = aws.subnets(&[("subnet-id", &subnet_ids)]).await?;
        let groups = aws.security_groups(&[("group-id", &all_groups)]).await?;
        let routes = Routes::read(aws, &vpc.vpc_id).await?;
        faults.extend(subnet_ids.iter().filter_map(|id| subnet_fault(id, &subnets, &routes, vpc, values)));
        faults.extend(group_fault(&group_ids, &groups, vpc));
    }
    let quota = aws.unreserved_concurrency().await?;
    if quota < CONCURRENCY {
        let fault = format!(
            "Lambda allows {quota} concurrent invocations here and Joiner can need {CONCURRENCY}, so a spot warning might \
             wait. Ask Service Quotas to raise Lambda's \"Concurrent executions\" (L-B99A9384)"
        );
        // An upgrade makes it no worse.
        if is_first { faults.push(fault) } else { eprintln!("warning: {fault}") }
    }
    if !faults.is_empty() {
        bail!("nothing was changed, since:\n  {}\n--skip-checks goes on all the same.", faults.join("\n  "));
    }
    Ok(())
}

fn list(values: &Values, name: &str) -> Vec<String> {
    values
        .get(name)
        .iter()
        .flat_map(|it| it.split(','))
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(Into::into)
        .collect()
}

fn subnet_fault(id: &str, subnets: &[Subnet], routes: &Routes, vpc: &Vpc, values: &Values) -> Option<String> {
    let Some(subnet) = subnets.iter().find(|it| it.subnet_id == id) else {
        return Some(format!("{id} does not exist"));
    };
    if subnet.vpc_id != vpc.vpc_id {
        return Some(format!("{id} is in {}, and the cluster in {}", subnet.vpc_id, vpc.vpc_id));
    }
    let why = match routes.way_out(id) {
        WayOut::Private => return None,
        _ if !list(values, "HttpsProxy").is_empty() => return None,
        WayOut::InternetGateway => "is public, and a function gets no public address",
        WayOut::None => "has no default route",
    };
    let lacking = routes.without_endpoint(&SERVICES).join(", ");
    let remedy = match () {
        () if !lacking.is_empty() => format!("use a subnet behind a NAT gateway, or add VPC endpoints for {lacking}"),
        () if !vpc.endpoint_private_access => "turn on the cluster's private endpoint".into(),
        () if list(values, "IsolatedVpc") != ["on"] => {
            "IAM and the prices are out of reach, so set IsolatedVpc=on".into()
        }
        () => return None,
    };
    Some(format!("{id} {why}: {remedy}"))
}

fn group_fault(ids: &[String], groups: &[Group], vpc: &Vpc) -> Option<String> {
    if let Some(id) = ids.iter().find(|id| !groups.iter().any(|it| it.group_id == **id && it.vpc_id == vpc.vpc_id)) {
        return Some(format!("{id} is not a security group of {}", vpc.vpc_id));
    }
    let own = vpc.control_plane_groups();
    let at_endpoint: Vec<_> = groups.iter().filter(|it| own.contains(&it.group_id)).cloned().collect();
    (vpc.endpoint_private_access && !admits_https(&at_endpoint, ids)).then(|| {
        format!("the cluster's security groups ({}) do not let port 443 in from {}", own.join(", "), ids.join(", "))
    })
}

/// Only where the kubeconfig happens to reach this cluster. The installer looks in any case.
pub(super) async fn look_for_cluster_autoscaler(options: &ClusterOptions, eks: &EksCluster, values: &Values) {
    let config =
        Config { serves_own_kind: list(values, "NodeClassKind") == [ClassKind::JOINER.kind], ..Config::default() };
    let look = async {
        let kube = options.connect().await?;
        ensure!(has_authority(eks, &authority_of(&kube).await?));
        let warn =
            |it| install::cluster_autoscaler_warning(&it, &config).iter().for_each(|it| eprintln!("warning: {it}"));
        Ok(kube.visit(ListParams::default(), warn).await?)
    };
    _ = tokio::time::timeout(TIME_FOR_THE_CLUSTER, look).await;
}
