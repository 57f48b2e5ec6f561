//! The parsers, each on its own.

use joiner_core::api::{Budget, EC2NodeClass};
use joiner_core::catalog::Catalog;
use joiner_core::manifest::Manifests;
use joiner_core::quantity::Quantity;
use joiner_core::testing::{NOW, fuzzing, object};
use joiner_core::{duration, nodeclass};
use joiner_planner::testing::World;
use serde_json::json;

use super::*;
use crate::{disruption, interruption};

const QUANTITIES: &[&str] = &["500m", "1.5Gi", "2", "1e3", "-0.001k", "8Ei"];
const DURATIONS: &[&str] = &["90s", "1h30m", "-1.5h", "0", "2562047h47m16.854775807s"];
const SCHEDULES: &[&str] = &["0 9 * * mon-fri", "*/15 1-5/2 1,15 jan *", "@daily", "0 0 29 2 *"];
const EVENTS: &[&str] = &[
    r#"{"version":"0","source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning",
        "time":"2027-01-15T08:00:00Z","detail":{"instance-id":"i-1"}}"#,
    r#"{"version":"0","source":"aws.health","detail-type":"AWS Health Event","time":"2027-01-15T08:00:00Z","detail":
        {"service":"EC2","eventTypeCategory":"scheduledChange","startTime":"Sat, 16 Jan 2027 08:00:00 GMT",
        "statusCode":"upcoming","eventArn":"arn","affectedEntities":[{"entityValue":"i-1","status":"PENDING"}]}}"#,
];
const USER_DATA: &[&str] = &[
    "#!/bin/bash\necho \u{b5}\n",
    "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: text/x-shellscript\n\n\
     echo \u{b5}\n--B\nContent-Type: application/node.eks.aws\n\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n--B--\n",
    "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {flags: [a]}}\n",
    "[settings.kubernetes]\nmax-pods = 9\n[settings.kubernetes.node-labels]\n\"a.b\" = \"\u{b5}\"\n",
    "<powershell>\nWrite-Host \u{b5}\n</powershell>",
];
const ALIASES: &[&str] = &["al2@latest", "al2023@latest", "bottlerocket@latest", "windows2022@latest"];
const PRICE_FILES: &[&str] = &[
    "instance_type,zone,capacity_type,usd_per_hour\nc6a.large,us-east-1a,spot,0.03\n",
    "Instance Type;Zone;Capacity Type;USD per hour\r\n\"c6a.large\";us-east-1a;on-demand;0,07\r\n",
];
const MANIFESTS: &[&str] =
    &["apiVersion: apps/v1\nkind: Deployment\nmetadata: &a {name: web}\nspec:\n  replicas: 2\n  \
    template:\n    spec:\n      containers:\n      - {name: a, resources: {requests: {cpu: 1}}}\n"];

proptest! {
    #![proptest_config(fuzzing(2000))]

    #[test]
    fn a_quantity_that_is_read_prints_as_itself(text in damaged(QUANTITIES)) {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
            prop_assert!(quantity.is_negative() || quantity.millis() >= quantity.units());
        }
    }

    #[test]
    fn a_duration_that_is_read_is_its_nanoseconds(text in damaged(DURATIONS)) {
        if let Ok(length) = duration::parse(&text) {
            prop_assert_eq!(duration::parse(&format!("{}ns", length.as_nanos())), Ok(length));
        }
    }

    #[test]
    fn an_event_names_an_instance_or_is_refused(text in damaged(EVENTS), swaps in swaps(2)) {
        let rearranged = serde_json::from_str(&text).map(|event| swapped(event, &swaps).to_string());
        for event in rearranged.iter().chain([&text]).filter_map(|text| interruption::parse(text).ok().flatten()) {
            let (instances, findings): (Vec<_>, Vec<_>) = event.findings.iter().cloned().unzip();
            prop_assert!(instances.iter().all(|instance| !instance.is_empty()));
            event.is_recent(NOW);
            interruption::assess(&Default::default(), &findings, Some(&Default::default()), NOW);
        }
    }

    #[test]
    fn user_data_is_merged_or_refused_as_such(text in damaged(USER_DATA), alias in select(ALIASES)) {
        let terms = json!([{"id": "x"}]);
        let spec = json!({
            "role": "node", "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms,
            "amiSelectorTerms": [{"alias": alias}], "userData": text,
        });
        if let Err(fault) = nodeclass::validate(&object::<EC2NodeClass>(json!({"spec": spec}), "")) {
            prop_assert!(fault.reason.contains("UserData"), "{fault}");
        }
    }

    #[test]
    fn a_price_file_is_read_or_refused_with_a_cause(text in damaged(PRICE_FILES)) {
        prop_assert!(Catalog::default().with_price_file(&text).is_err_and(|fault| !fault.to_string().is_empty()));
    }
}

proptest! {
    #![proptest_config(fuzzing(300))]

    #[test]
    fn a_schedule_is_followed_or_reported(schedule in damaged(SCHEDULES), length in damaged(DURATIONS)) {
        let mut world = World::new();
        let budget: Budget = object(json!({"nodes": "1", "schedule": schedule, "duration": length}), "");
        world.snapshot.pools[0].spec.disruption.budgets = Some(vec![budget]);
        let facts = disruption::Facts { snapshot: &world.snapshot, market: &world.market(), placements: &[].into() };
        let reminders = disruption::assess(facts, &Default::default(), NOW).reminders;
        prop_assert!(reminders.iter().all(|event| event.message.contains("budgets[0]")), "{reminders:?}");
    }

    #[test]
    fn a_manifest_is_read_or_refused_by_its_file(text in damaged(MANIFESTS)) {
        let mut manifests = Manifests::new("default");
        if let Err(fault) = manifests.read("web.yaml", &text).and_then(|()| manifests.apply_to(None)) {
            prop_assert!(fault.to_string().starts_with("web.yaml"), "{fault}");
        }
    }
}
