//! Joiner's caches: one ConfigMap each, with gzipped JSON.

use std::io::{BufWriter, Read};
use std::sync::{Arc, Mutex, PoisonError};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use joiner_core::account::Account;
use joiner_core::catalog::{Catalog, ObservedMemory, Shortages};
use joiner_core::journal::Progress;
use joiner_core::metrics::Totals;
use joiner_core::nodeclass::Ledger;
use joiner_core::records::preview::Preview;
use joiner_core::snapshot::History;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::{Cluster, collection};
use crate::error::{Error, Result};
use crate::write::retry_on_conflict;

/// A later format takes another key, so that each release finds either its own or none.
const KEY: &str = "v1.json.gz";
/// The API server's limit for a ConfigMap.
const MAX_STORED_BYTES: usize = 1 << 20;
const MAX_EXPANDED_BYTES: u64 = 64 << 20;

/// A value with a ConfigMap of its own.
pub trait Stored: Serialize + DeserializeOwned {
    const CONFIG_MAP: &'static str;
    /// Whether a writer may create this ConfigMap alone. RBAC can grant that for an apply, and not for a POST.
    const IS_CREATED_BY_APPLY: bool = false;
}

impl Stored for Catalog {
    const CONFIG_MAP: &'static str = "joiner-catalog";
}

impl Stored for Shortages {
    const CONFIG_MAP: &'static str = "joiner-shortages";
}

impl Stored for Ledger {
    const CONFIG_MAP: &'static str = "joiner-node-classes";
}

impl Stored for ObservedMemory {
    const CONFIG_MAP: &'static str = "joiner-observed";
}

impl Stored for History {
    const CONFIG_MAP: &'static str = "joiner-disruption";
}

impl Stored for Preview {
    const CONFIG_MAP: &'static str = "joiner-rehearsal";
}

impl Stored for Progress {
    const CONFIG_MAP: &'static str = "joiner-journal";
}

impl Stored for Account {
    const CONFIG_MAP: &'static str = "joiner-account";
}

impl Stored for Totals {
    const CONFIG_MAP: &'static str = "joiner-metrics";
    const IS_CREATED_BY_APPLY: bool = true;
}

/// The value that was last decoded, with the bytes that it came from.
pub struct Decoded<T>(Mutex<Option<(ByteString, Arc<T>)>>);

impl<T> Default for Decoded<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Stored> Decoded<T> {
    fn of(&self, config_map: &ConfigMap) -> Option<Arc<T>> {
        let bytes = stored_bytes(config_map)?;
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ref().is_none_or(|(known, _)| known != bytes) {
            *last = decode(config_map).map(|value| (bytes.clone(), Arc::new(value)));
        }
        last.as_ref().map(|(_, value)| value.clone())
    }
}

impl Cluster {
    /// The stored value. A damaged cache counts as none, since it can be rebuilt; a failed read is an error.
    pub async fn load<T: Stored>(&self) -> Result<Option<T>> {
        Ok(self.config_map::<T>().await?.as_ref().and_then(decode))
    }

    /// Reads as [`Self::load`] does, but decodes only if the bytes differ from the last ones.
    pub async fn load_shared<T: Stored>(&self, last: &Decoded<T>) -> Result<Option<Arc<T>>> {
        Ok(self.config_map::<T>().await?.and_then(|config_map| last.of(&config_map)))
    }

    /// Changes the stored value. `change` runs again if another writer came first.
    pub async fn amend<T: Stored + Default>(&self, change: impl Fn(&mut T)) -> Result<T> {
        retry_on_conflict(Error::is_conflict, async |_| {
            let mut existing = self.config_map::<T>().await?;
            if existing.is_none() && T::IS_CREATED_BY_APPLY {
                let (empty, params) = (Patch::Apply(self.new_config_map(T::CONFIG_MAP)), PatchParams::apply("joiner"));
                let request = collection::<ConfigMap>(Some(&self.namespace)).patch(T::CONFIG_MAP, &params, &empty)?;
                existing = Some(self.call(request).await?);
            }
            let mut value = existing.as_ref().and_then(decode).unwrap_or_default();
            change(&mut value);
            let mut wanted = existing.clone().unwrap_or_else(|| self.new_config_map(T::CONFIG_MAP));
            wanted.binary_data.get_or_insert_default().insert(KEY.to_owned(), ByteString(encode(&value)?));
            match &existing {
                Some(existing) => self.update(existing, &wanted).await?,
                None => self.create(&wanted).await?,
            };
            Ok(value)
        })
        .await
    }

    pub(crate) fn new_config_map(&self, name: &str) -> ConfigMap {
        let (name, namespace) = (Some(name.to_owned()), Some(self.namespace.clone()));
        ConfigMap { metadata: ObjectMeta { name, namespace, ..Default::default() }, ..Default::default() }
    }

    async fn config_map<T: Stored>(&self) -> Result<Option<ConfigMap>> {
        self.get_in(Some(&self.namespace), T::CONFIG_MAP).await
    }
}

fn encode<T: Stored>(value: &T) -> Result<Vec<u8>> {
    let failed = |cause: String| Error::Store { name: T::CONFIG_MAP, cause };
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    serde_json::to_writer(BufWriter::new(&mut encoder), value)?;
    let bytes = encoder.finish().map_err(|error| failed(error.to_string()))?;
    if bytes.len() > MAX_STORED_BYTES {
        return Err(failed(format!("{} bytes is over the limit of {MAX_STORED_BYTES}", bytes.len())));
    }
    Ok(bytes)
}

fn stored_bytes(config_map: &ConfigMap) -> Option<&ByteString> {
    config_map.binary_data.as_ref()?.get(KEY)
}

fn decode<T: Stored>(config_map: &ConfigMap) -> Option<T> {
    let mut json = Vec::new();
    // Parsing a slice is several times quicker than parsing a reader.
    let expanded =
        GzDecoder::new(stored_bytes(config_map)?.0.as_slice()).take(MAX_EXPANDED_BYTES).read_to_end(&mut json);
    expanded
        .and_then(|_| Ok(serde_json::from_slice(&json)?))
        .inspect_err(|error| tracing::warn!(config_map = T::CONFIG_MAP, %error, "ignoring a damaged cache"))
        .ok()
}

#[cfg(test)]
mod tests;
