//! Reading NodeOverlays, whose CRD a cluster may lack.

use joiner_core::api::NodeOverlay;
use joiner_core::listed::Listed;

use crate::client::Cluster;
use crate::error::Result;

impl Cluster {
    pub async fn overlays(&self) -> Result<Listed<NodeOverlay>> {
        match self.list().await {
            Err(error) if error.is_not_found() => Ok(Listed { items: Vec::new(), unreadable: Vec::new() }),
            listed => listed,
        }
    }
}
