//! `joiner install`: creates or upgrades the stack from a release's folder. A second run finishes an interrupted one.

mod changes;
mod preflight;
mod release;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use joiner_core::api::ClassKind;

use self::release::Release;
use crate::aws::cloudformation::{Stack, Update};
use crate::aws::eks::EksCluster;
use crate::cluster::ClusterOptions;
use crate::consent::Consent;
use crate::mode::Mode;
use crate::output::{on_one_line, say};
use crate::parameters::{self, ParameterOptions};
use crate::stack::{StackOptions, Target};
use crate::starter::Starter;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Without it, a new stack observes beside another autoscaler and acts otherwise, and an existing one keeps its mode
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<Mode>,
    #[command(flatten)]
    parameters: ParameterOptions,
    /// A tag for the stack and its resources
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = parameters::assignment)]
    tags: Vec<(String, String)>,
    /// The release's folder, in place of the one that this program is in
    #[arg(long, value_name = "FOLDER")]
    release: Option<PathBuf>,
    /// A bucket of yours in the region, for the code. Without it, one is made
    #[arg(long, value_name = "NAME")]
    bucket: Option<String>,
    /// Go on although the network or Lambda's quota looks wrong
    #[arg(long)]
    skip_checks: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    stack: StackOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// In place of a mode, in the note of an unfinished installation.
const UNDECIDED: &str = "undecided";

pub(crate) async fn run(options: &Options) -> Result<()> {
    let release = Release::open(options.release.as_deref())?;
    let mut given = options.parameters.read(&release.any_template())?;
    let target = options.stack.target().await?;
    let eks = target.aws.cluster(&target.cluster).await?;
    let before = usable_stack(&target).await?;

    let mut values = before.as_ref().map(Stack::parameters).unwrap_or_default();
    values.extend(given.clone());
    let is_set = |name: &str| values.get(name).is_some_and(|it| !it.is_empty());
    if is_set("SubnetIds") && !is_set("SecurityGroupIds") {
        given.insert("SecurityGroupIds".into(), eks.resources_vpc_config.cluster_security_group_id.clone());
    }
    given.insert("ClusterName".into(), target.cluster.clone());
    // A first stack observes until its installer has looked for other autoscalers.
    if let Some(mode) = options.mode.or(before.is_none().then_some(Mode::Observe)) {
        given.insert("Mode".into(), <&str>::from(mode).into());
    }
    values.extend(given.clone());
    preflight::check(&target.aws, &eks, &values, options.skip_checks, before.is_none()).await?;
    preflight::look_for_cluster_autoscaler(&options.cluster, &eks, &values).await;

    let bucket = target.bucket(options.bucket.as_deref()).await?;
    if options.bucket.is_none() {
        bucket.create().await?;
    }
    let template_url = release.upload(&bucket, &target.stack, values.get("Architecture").map(String::as_str)).await?;
    // The others are left to CloudFormation, so that an emergency stop made meanwhile is not undone.
    let declared = parameters::declared(&release.any_template())?;
    let wanted = values.into_keys().filter(|name| declared.contains_key(name));
    let parameters = wanted.map(|name| (given.get(&name).cloned(), name)).map(|(value, name)| (name, value)).collect();
    let mut tags = before.as_ref().map(Stack::tags).unwrap_or_default();
    tags.extend(BTreeMap::from_iter(options.tags.iter().cloned()));
    let update = Update { stack: &target.stack, template_url: Some(&template_url), parameters, tags };

    let unfinished = target.unfinished_key();
    let mut stack = match before {
        Some(before) => changes::upgrade(&target, before, &update, &options.consent).await?,
        None => {
            bucket.put(&unfinished, options.mode.map_or(UNDECIDED, Into::into).into()).await?;
            changes::create(&target, &update).await?
        }
    };
    if let Err(error) = target.aws.allow_spot().await {
        eprintln!("warning: spot instances need the role AWSServiceRoleForEC2Spot: {error:#}");
    }
    if stack.output("Warnings") != "none" {
        eprintln!("warning: {}", on_one_line(&stack.output("Warnings")));
    }
    if let Some(asked) = bucket.text(&unfinished).await? {
        // Once only. If this run is cut short too, a later one must not undo an emergency stop.
        bucket.put(&unfinished, <&str>::from(Mode::Observe).into()).await?;
        stack = finish(&target, &eks, stack, asked == UNDECIDED && options.mode.is_none()).await?;
        bucket.delete(&unfinished).await?;
    }
    say(target.describe_mode(&stack));
    Ok(())
}

/// What is left of a failed creation is deleted, since it takes no update.
async fn usable_stack(target: &Target) -> Result<Option<Stack>> {
    let Some(stack) = target.find().await? else { return Ok(None) };
    match stack.stack_status.as_str() {
        "REVIEW_IN_PROGRESS" => Ok(None),
        "CREATE_FAILED" | "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" | "DELETE_FAILED" => {
            say(format!("Deleting {}, which is {}.", target.stack, stack.stack_status));
            target.delete(&stack).await.map(|()| None)
        }
        _ => target.ensure_updatable(&stack).map(|()| Some(stack)),
    }
}

/// The steps that only a first installation has.
async fn finish(target: &Target, eks: &EksCluster, mut stack: Stack, chooses_mode: bool) -> Result<Stack> {
    let is_own_kind = stack.parameter("NodeClassKind") == ClassKind::JOINER.kind;
    let found = |output| !is_own_kind && stack.output(output) == "yes";
    let (has_karpenter, has_other) = (found("KarpenterFound"), found("ClusterAutoscalerFound"));
    if has_karpenter || has_other {
        say("The cluster has another autoscaler. NodeClassKind=JoinerNodeClass lets Joiner run one pool beside it.");
    } else if chooses_mode {
        say("No other autoscaler would act on the same pods, so Joiner is being made active.");
        stack = target.set_mode(stack, Mode::Active.into()).await?;
    }
    if !has_karpenter {
        let kind = if is_own_kind { ClassKind::JOINER } else { ClassKind::KARPENTER };
        write_starter(target, eks, &stack.output("NodeRoleArn"), kind).await?;
    }
    Ok(stack)
}

async fn write_starter(target: &Target, eks: &EksCluster, role_arn: &str, kind: ClassKind) -> Result<()> {
    let path = PathBuf::from(format!("nodepool-{}.yaml", eks.name));
    if path.exists() {
        say(format!("{} is left as it was. Its role should be that of {role_arn}", path.display()));
        return Ok(());
    }
    ensure!(!role_arn.is_empty(), "the stack names no node role");
    let starter = Starter::discover(&target.aws, eks, role_arn).await?;
    fs::write(&path, starter.manifest(kind)?).with_context(|| format!("writing {}", path.display()))?;
    say(format!("Wrote a first NodePool. Its class's {}.", starter.origin));
    say(format!("Look it over, then: kubectl apply -f {}", path.display()));
    Ok(())
}
