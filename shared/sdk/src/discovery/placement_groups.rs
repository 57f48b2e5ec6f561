//! Placement groups.

use aws_sdk_ec2::types::{self as ec2, PlacementGroupState};
use joiner_core::api::PlacementGroupSelector;
use joiner_core::records::placement_group::PlacementGroup;

use crate::client::Aws;
use crate::error::failed;
use joiner_cloud::Result;

impl Aws {
    pub(crate) async fn placement_group(&self, selector: &PlacementGroupSelector) -> Result<Option<PlacementGroup>> {
        // Not by a filter: there is none for the ID, and one for the name would read wildcards.
        let request = match (&selector.id, &selector.name) {
            (Some(id), _) => self.ec2.describe_placement_groups().group_ids(id),
            (None, Some(name)) => self.ec2.describe_placement_groups().group_names(name),
            (None, None) => return Ok(None),
        };
        match request.send().await.map_err(failed("DescribePlacementGroups")) {
            Ok(answer) => Ok(answer.placement_groups.into_iter().flatten().find_map(available)),
            Err(error) if error.is("InvalidPlacementGroup.Unknown") => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn available(group: ec2::PlacementGroup) -> Option<PlacementGroup> {
    group.state.filter(|state| *state == PlacementGroupState::Available)?;
    Some(PlacementGroup {
        id: group.group_id?,
        name: group.group_name?,
        strategy: group.strategy?.as_str().into(),
        partitions: group.partition_count.and_then(|count| count.try_into().ok()).unwrap_or_default(),
    })
}
