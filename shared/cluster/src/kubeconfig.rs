//! Finds a cluster as `kubectl` does.

use std::env;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::client::Cluster;
use crate::error::{Error, Result};

impl Cluster {
    /// Connects through `file`, or else the files of `KUBECONFIG`, or else `~/.kube/config`.
    pub async fn from_kubeconfig(file: Option<&Path>, context: Option<&str>, namespace: &str) -> Result<Self> {
        let mut kubeconfig = Kubeconfig::default();
        for path in file.map_or_else(usual_files, |file| Ok(vec![file.to_owned()]))? {
            let merged = Kubeconfig::read_from(&path).and_then(|next| kubeconfig.merge(next));
            kubeconfig = merged.map_err(|cause| Error::Kubeconfig(format!("{}: {cause}", path.display())))?;
        }
        let known: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
        let choices = if known.is_empty() { "it has none".to_owned() } else { format!("it has {}", known.join(", ")) };
        let context = match context.or(kubeconfig.current_context.as_deref()).filter(|name| !name.is_empty()) {
            Some(name) if known.contains(&name) => name.to_owned(),
            Some(name) => return Err(Error::Kubeconfig(format!("the kubeconfig has no context {name:?}; {choices}"))),
            None => return Err(Error::Kubeconfig(format!("the kubeconfig names no current context; {choices}"))),
        };
        let options = KubeConfigOptions { context: Some(context), ..Default::default() };
        Self::with_config(Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(Error::setup)?, namespace)
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}

/// A listed file that does not exist is passed over, as by `kubectl` but not by `kube`.
fn usual_files() -> Result<Vec<PathBuf>> {
    let listed: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    let found: Vec<_> = listed.iter().filter(|path| path.exists()).cloned().collect();
    if found.is_empty() {
        return Err(Error::Kubeconfig(format!("there is no kubeconfig at {listed:?}")));
    }
    Ok(found)
}
