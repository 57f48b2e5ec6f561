//! Creates or upgrades the stack through a change set, which an upgrade shows first.

use std::io;

use anyhow::{Context, Result, bail};

use crate::aws::cloudformation::{ChangeSet, Resource, Stack, Update};
use crate::consent::Consent;
use crate::output::{self, counted, say};
use crate::stack::{POLL, Target};

pub(super) async fn create(target: &Target, update: &Update<'_>) -> Result<Stack> {
    let (id, set) = prepare(target, update, true).await?.context("the template has no resources")?;
    let stack = target.aws.stack(&target.stack).await?.context("the stack is gone")?;
    say(format!("Creating the stack {}, with {}.", target.stack, counted(set.changes.item.len(), "resource")));
    target.aws.execute_change_set(&id).await?;
    let outcome = target.reach(&stack, "CREATE_COMPLETE").await;
    // It could never be updated. If this fails too, the next run tries again.
    if outcome.is_err()
        && let Ok(Some(failed)) = target.aws.stack(&stack.stack_id).await
        && failed.stack_status == "ROLLBACK_COMPLETE"
    {
        _ = target.delete(&failed).await;
    }
    outcome
}

pub(super) async fn upgrade(target: &Target, before: Stack, update: &Update<'_>, consent: &Consent) -> Result<Stack> {
    let Some((id, set)) = prepare(target, update, false).await? else {
        say(format!("The stack {} is up to date.", target.stack));
        return Ok(before);
    };
    let rows = set.changes.item.iter().map(|it| &it.resource_change);
    let rows = rows.map(|it| [action(it).into(), it.logical_resource_id.clone(), it.resource_type.clone()]);
    output::table(&mut io::stdout(), ["CHANGE", "RESOURCE", "TYPE"], 3, rows)?;
    for (name, value) in update.parameters.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
        if *value != before.parameter(name) {
            say(format!("{name}: {:?} becomes {value:?}", before.parameter(name)));
        }
    }
    if let Err(refusal) = consent.ask() {
        target.aws.delete_change_set(&id).await?;
        return Err(refusal);
    }
    // CloudFormation does not try again where Lambda has put the installer to sleep.
    target.installer(&before).await?;
    say(format!("Updating the stack {}.", target.stack));
    target.aws.execute_change_set(&id).await?;
    target.reach(&before, "UPDATE_COMPLETE").await
}

/// `None` if nothing would change.
async fn prepare(target: &Target, update: &Update<'_>, is_first: bool) -> Result<Option<(String, ChangeSet)>> {
    let id = target.aws.create_change_set(update, is_first).await?;
    loop {
        let set = target.aws.change_set(&id).await?;
        let reason = &set.status_reason;
        match set.status.as_str() {
            "CREATE_COMPLETE" => return Ok(Some((id, set))),
            "FAILED" if reason.contains("didn't contain changes") || reason.contains("No updates") => {
                return target.aws.delete_change_set(&id).await.map(|()| None);
            }
            "FAILED" => bail!("CloudFormation refuses the change: {reason}"),
            _ => tokio::time::sleep(POLL).await,
        }
    }
}

fn action(change: &Resource) -> &str {
    match change.replacement.as_str() {
        "True" => "Replace",
        "Conditional" => "Modify or replace",
        _ => &change.action,
    }
}
