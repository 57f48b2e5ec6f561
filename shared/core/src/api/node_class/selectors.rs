//! How an EC2NodeClass selects AWS resources.

use std::collections::BTreeMap;

use macro_rules_attribute::apply;

use crate::api::object::{UnknownFields, api_struct, is_default, null_as_default};
use crate::api::schema::{self, excludes, needs_any};

#[apply(api_struct!)]
#[x_kube(validation = needs_any(&["id", "tags"]), validation = excludes("id", &["tags"]))]
pub struct SubnetSelectorTerm {
    /// Tags that the subnet must have. The value `*` matches any.
    #[schemars(transform = schema::selector_tags)]
    pub tags: BTreeMap<String, String>,
    /// One subnet. Excludes the other fields.
    #[schemars(pattern("^subnet-[0-9a-z]+$"))]
    pub id: Option<String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
#[x_kube(validation = needs_any(&["id", "name", "tags"]))]
#[x_kube(validation = excludes("id", &["name", "tags"]), validation = excludes("name", &["tags"]))]
pub struct SecurityGroupSelectorTerm {
    /// Tags that the group must have. The value `*` matches any.
    #[schemars(transform = schema::selector_tags)]
    pub tags: BTreeMap<String, String>,
    /// One group. Excludes the other fields.
    #[schemars(pattern("^sg-[0-9a-z]+$"))]
    pub id: Option<String>,
    /// The group's name. Excludes the other fields.
    pub name: Option<String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
#[x_kube(validation = needs_any(&["alias", "id", "name", "ssmParameter", "tags"]))]
#[x_kube(validation = excludes("id", &["alias", "name", "owner", "tags"]))]
#[x_kube(validation = excludes("alias", &["name", "owner", "tags"]))]
pub struct AmiSelectorTerm {
    /// An EKS-optimized image as `family@version`, such as `al2023@latest`. It must be the only term.
    #[schemars(length(max = 30))]
    #[x_kube(validation = schema::known_alias())]
    #[x_kube(validation = (
        "!self.startsWith('windows') || self.endsWith('@latest')",
        "Windows has only the version latest",
    ))]
    pub alias: Option<String>,
    /// One image. Excludes the other fields.
    #[schemars(pattern("^ami-[0-9a-z]+$"))]
    pub id: Option<String>,
    /// The image's name, which may hold wildcards.
    pub name: Option<String>,
    /// The image's owner: an account ID, `self`, `amazon` or `aws-marketplace`.
    pub owner: Option<String>,
    /// Tags that the image must have. The value `*` matches any.
    #[schemars(transform = schema::selector_tags)]
    pub tags: BTreeMap<String, String>,
    /// An SSM parameter that holds the image's ID.
    pub ssm_parameter: Option<String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
#[x_kube(validation = needs_any(&["id", "instanceMatchCriteria", "tags"]))]
#[x_kube(validation = excludes("id", &["instanceMatchCriteria", "ownerID", "tags"]))]
pub struct CapacityReservationSelectorTerm {
    /// Tags that the reservation must have. The value `*` matches any.
    #[schemars(transform = schema::selector_tags)]
    pub tags: BTreeMap<String, String>,
    /// One reservation. Excludes the other fields.
    #[schemars(pattern("^cr-[0-9a-z]+$"))]
    pub id: Option<String>,
    /// The account that owns the reservation.
    #[serde(rename = "ownerID")]
    #[schemars(pattern("^[0-9]{12}$"))]
    pub owner_id: Option<String>,
    /// How the reservation accepts instances.
    #[schemars(extend("enum" = ["open", "targeted"]))]
    pub instance_match_criteria: Option<String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
#[x_kube(validation = ("has(self.name) != has(self.id)", "set either name or id"))]
pub struct PlacementGroupSelector {
    /// The group's name. Excludes `id`.
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    /// The group's ID. Excludes `name`.
    #[schemars(pattern("^pg-[0-9a-z]+$"))]
    pub id: Option<String>,
    pub unknown: UnknownFields,
}
