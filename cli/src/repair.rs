//! `joiner repair`: has the installer apply its manifests again.

use anyhow::{Context, Result};

use crate::output::{on_one_line, say};
use crate::stack::StackOptions;

pub(crate) async fn run(options: &StackOptions) -> Result<()> {
    let target = options.target().await?;
    let stack = target.get().await?;
    let installer = target.installer(&stack).await?;
    let findings = target.aws.invoke(&installer, "{}").await?.context("Lambda is changing the installer; try again")?;
    for warning in findings["warnings"].as_array().into_iter().flatten().filter_map(|it| it.as_str()) {
        eprintln!("warning: {}", on_one_line(warning));
    }
    say(match stack.parameter("ClusterManifests").as_str() {
        "external" => {
            "ClusterManifests is external, so nothing was applied. `joiner manifests` prints what belongs there."
        }
        _ => "The installer has applied the CRDs and RBAC.",
    });
    Ok(())
}
