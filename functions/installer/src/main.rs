//! Installs Joiner in the cluster, as CloudFormation's custom resource.

fn main() -> anyhow::Result<()> {
    joiner_installer::run()
}
