//! What Application Recovery Controller says of the cluster's zones.

use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
use jiff::Timestamp;
use joiner_core::catalog::ZonalShift;

use crate::client::Aws;
use crate::error::failed;
use joiner_cloud::Result;

impl Aws {
    pub(crate) async fn zonal_shifts(&self, cluster_arn: &str) -> Result<Vec<ZonalShift>> {
        let call = self.zonal_shift.get_managed_resource().resource_identifier(cluster_arn);
        let resource = call.send().await.map_err(failed("GetManagedResource"))?;
        let started = resource.zonal_shifts().iter().filter(|it| it.applied_status == AppliedStatus::Applied);
        let started = started.map(|it| (&it.away_from, Timestamp::from_second(it.expiry_time.secs()).ok()));
        let automatic = resource.autoshifts().iter().filter(|it| it.applied_status == AutoshiftAppliedStatus::Applied);
        let shifts = started.chain(automatic.map(|it| (&it.away_from, None)));
        Ok(shifts.map(|(zone_id, until)| ZonalShift { zone_id: zone_id.clone(), until }).collect())
    }
}
