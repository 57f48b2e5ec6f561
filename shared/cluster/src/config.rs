//! The stack's settings, kept in plain text for the CLI. No function reads them from here.

use std::collections::BTreeMap;

use joiner_core::config::Config;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::client::Cluster;
use crate::error::Result;

const CONFIG_MAP: &str = "joiner-settings";

impl Cluster {
    /// What [`Config::read`] takes. `None` where Joiner has not run.
    pub async fn published_config(&self) -> Result<Option<BTreeMap<String, String>>> {
        Ok(self.get_in::<ConfigMap>(Some(&self.namespace), CONFIG_MAP).await?.and_then(|it| it.data))
    }

    /// Writes only if the stored settings differ.
    pub async fn publish_config(&self, config: &Config) -> Result<()> {
        let data = Some(config.variables());
        let written = match self.get_in::<ConfigMap>(Some(&self.namespace), CONFIG_MAP).await? {
            Some(stored) if stored.data == data => return Ok(()),
            Some(stored) => self.update(&stored, &ConfigMap { data, ..stored.clone() }).await,
            None => self.create(&ConfigMap { data, ..self.new_config_map(CONFIG_MAP) }).await,
        };
        match written {
            Err(error) if error.is_conflict() => Ok(()),
            written => written.map(drop),
        }
    }
}
