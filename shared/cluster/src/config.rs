//! The stack's settings, kept in plain text for the CLI. No function reads them from here.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use joiner_core::catalog::{Catalog, ObservedMemory, Shortages};
use joiner_core::config::Config;
use joiner_core::snapshot::History;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::client::Cluster;
use crate::controls::PAUSE_CONFIG_MAP;
use crate::error::Result;
use crate::store::Stored;

const CONFIG_MAP: &str = "joiner-settings";

impl Cluster {
    /// What [`Config::read`] takes. `None` where Joiner has not run.
    pub async fn published_config(&self) -> Result<Option<BTreeMap<String, String>>> {
        Ok(self.get_in::<ConfigMap>(Some(&self.namespace), CONFIG_MAP).await?.and_then(|it| it.data))
    }

    /// The settings, and whatever else of Joiner's own a plan depends on.
    pub async fn config_maps_for_planning(&self) -> Result<Vec<ConfigMap>> {
        let stored = [Catalog::CONFIG_MAP, History::CONFIG_MAP, ObservedMemory::CONFIG_MAP, Shortages::CONFIG_MAP];
        let names = stored.into_iter().chain([CONFIG_MAP, PAUSE_CONFIG_MAP]);
        let found = try_join_all(names.map(|name| self.get_in(Some(&self.namespace), name))).await?;
        Ok(found.into_iter().flatten().collect())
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
