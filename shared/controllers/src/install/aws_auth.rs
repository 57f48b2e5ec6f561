//! An access entry overrides the role's mapping in the ConfigMap `aws-auth`, at once and for running nodes too.

use serde::Deserialize;

use super::{NodeEntry, is_same_role};

const NODE_GROUPS: [&str; 2] = ["system:bootstrappers", "system:nodes"];
const WINDOWS_GROUP: &str = "eks:kube-proxy-windows";

#[derive(Deserialize)]
struct Mapping {
    #[serde(alias = "roleARN", alias = "roleArn")]
    rolearn: String,
    groups: Option<Vec<String>>,
}

/// Why the role must get no entry, given the ConfigMap's `mapRoles`.
pub fn aws_auth_objection(entry: NodeEntry, role_arn: &str, map_roles: &str) -> Option<String> {
    let name = role_arn.rsplit('/').next().unwrap_or_default().to_lowercase();
    if !map_roles.to_lowercase().contains(&name) {
        return None;
    }
    let cause = match serde_saphyr::from_str::<Vec<Mapping>>(map_roles) {
        Err(_) => "aws-auth names it and cannot be read".to_owned(),
        Ok(mappings) => {
            let own = mappings.into_iter().filter(|mapping| is_same_role(&mapping.rolearn, role_arn));
            let is_kept = |it: &str| NODE_GROUPS.contains(&it) || (entry == NodeEntry::Windows && it == WINDOWS_GROUP);
            let lost: Vec<_> = own.flat_map(|it| it.groups.unwrap_or_default()).filter(|it| !is_kept(it)).collect();
            (!lost.is_empty()).then(|| format!("one would take away its groups in aws-auth ({})", lost.join(", ")))?
        }
    };
    Some(format!("The installer made no access entry for {role_arn}, since {cause}."))
}
