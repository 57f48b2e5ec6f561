mod al2;
mod al2023;
mod bottlerocket;
mod windows;

use mail_parser::{MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::*;
use crate::launch::fixtures::{Scene, cluster, from_json, kind, on_demand, with_resource};
use crate::resources::PODS;

const SCRIPT: &str = "#!/bin/bash\necho hi\n";
const MERGING: [&str; 4] = ["AL2", "AL2023", "Bottlerocket", "Windows2022"];
/// Each means something to a shell, systemd, sed, PowerShell, TOML or the kubelet's flags.
const AWKWARD: [&str; 13] =
    ["a b", "a,b", "a\nb", "a'b", "a\"b", "a\u{2019}b", "a\\", "`id`", "$(id)", "$HOME", "%H", "a&b", "</powershell>"];
/// What [`every_setting`] comes to.
const EVERY_FLAG: &str = "--node-labels=\"team=1e3\" --register-with-taints=\"gpu=no:NoSchedule,gpu:NoExecute\" \
    --cluster-dns=\"10.0.0.2,10.0.0.3\" --system-reserved=\"cpu=100m\" --kube-reserved=\"cpu=1,memory=1Gi\" \
    --eviction-hard=\"memory.available<5%,nodefs.available<10%\" --eviction-soft=\"memory.available<1Gi\" \
    --eviction-soft-grace-period=\"memory.available=1m\" --max-pods=29 --pods-per-core=4 \
    --eviction-max-pod-grace-period=60 --image-gc-high-threshold=70 --image-gc-low-threshold=50 --cpu-cfs-quota=false";

fn every_setting() -> Value {
    json!({
        "clusterDNS": ["10.0.0.2", "10.0.0.3"], "maxPods": 110, "podsPerCore": 4,
        "systemReserved": {"cpu": "100m"}, "kubeReserved": {"cpu": "1", "memory": "1Gi"},
        "evictionHard": {"memory.available": "5%", "nodefs.available": "10%"},
        "evictionSoft": {"memory.available": "1Gi"}, "evictionSoftGracePeriod": {"memory.available": "1m"},
        "evictionMaxPodGracePeriod": 60, "imageGCHighThresholdPercent": 70, "imageGCLowThresholdPercent": 50,
        "cpuCFSQuota": false,
    })
}

struct Case {
    cluster: ClusterDetails,
    class: EC2NodeClassSpec,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
}

impl Case {
    fn of(family: &str) -> Self {
        let taints =
            json!([{"key": "gpu", "value": "no", "effect": "NoSchedule"}, {"key": "gpu", "effect": "NoExecute"}]);
        Self {
            cluster: cluster(),
            class: from_json(json!({"amiFamily": family})),
            labels: [("team".into(), "1e3".into())].into(),
            taints: from_json(taints),
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn own(self, text: &str) -> Self {
        self.with(|case| case.class.user_data = Some(text.into()))
    }

    fn kubelet(self, settings: Value) -> Self {
        self.with(|case| case.class.kubelet = from_json(settings))
    }

    fn raid0(self) -> Self {
        self.with(|case| case.class.instance_store_policy = Some("RAID0".into()))
    }

    fn ipv6(self) -> Self {
        self.with(|case| (case.cluster.ipv6, case.cluster.service_cidr) = (true, Some("fd12:3456::/108".into())))
    }

    fn render(&self) -> Result<String, UserDataError> {
        let Self { cluster, class, labels, taints } = self;
        render(&Bootstrap { cluster, class, labels, taints, max_pods: 29 })
    }
}

/// Each part's subtype and decoded body.
fn parts(document: &str) -> Vec<(String, String)> {
    let message = MessageParser::default().parse(document).unwrap();
    let parts = message.parts[1..].iter().map(|part| {
        let body = str::from_utf8(part.contents()).unwrap();
        (part.content_type().unwrap().subtype().unwrap().to_owned(), body.to_owned())
    });
    parts.collect()
}

#[test]
fn a_label_or_taint_that_kubernetes_would_refuse_never_reaches_the_user_data() {
    for (family, text) in MERGING.into_iter().flat_map(|family| AWKWARD.map(|text| (family, text))) {
        let after = |change: &dyn Fn(&mut Case)| Case::of(family).with(change).render();
        for (key, value) in [(text, "a"), ("a", text)] {
            let outcome = after(&|case| case.labels = [(key.into(), value.into())].into());
            assert!(matches!(outcome, Err(UserDataError::Label(_))), "{family} {text:?}");
        }
        for outcome in [
            after(&|case| case.taints[0].key = text.into()),
            after(&|case| case.taints[0].value = Some(text.into())),
            after(&|case| case.taints[0].effect = text.into()),
        ] {
            assert!(matches!(outcome, Err(UserDataError::Taint(_))), "{family} {text:?}");
        }
    }
}

#[test]
fn other_text_is_refused_where_a_script_would_expand_it_again() {
    for (family, text) in ["AL2", "Windows2022"].into_iter().flat_map(|family| AWKWARD.map(|text| (family, text))) {
        for case in [
            Case::of(family).with(|case| case.cluster.name = text.into()),
            Case::of(family).with(|case| case.cluster.endpoint = text.into()),
            Case::of(family).with(|case| case.cluster.certificate_authority = text.into()),
            Case::of(family).kubelet(json!({"clusterDNS": [text]})),
            Case::of(family).kubelet(json!({"kubeReserved": {text: "1"}})),
            Case::of(family).kubelet(json!({"evictionHard": {"memory.available": text}})),
        ] {
            assert!(matches!(case.render(), Err(UserDataError::NotPlain { .. })), "{family} {text:?}");
        }
    }
}

#[test]
fn other_text_stays_as_it_is_in_json_and_toml() {
    for text in AWKWARD {
        let render = |family| {
            let case = Case::of(family).kubelet(json!({"evictionHard": {text: text}}));
            case.with(|case| case.cluster.name = text.into()).render().unwrap()
        };
        let spec = &serde_json::from_str::<Value>(&parts(&render("AL2023"))[0].1).unwrap()["spec"];
        assert_eq!([&spec["cluster"]["name"], &spec["kubelet"]["config"]["evictionHard"][text]], [text; 2]);
        let settings = &toml::from_str::<Value>(&render("Bottlerocket")).unwrap()["settings"]["kubernetes"];
        assert_eq!([&settings["cluster-name"], &settings["eviction-hard"][text]], [text; 2]);
    }
}

#[test]
fn a_byte_order_mark_crlf_and_blank_text_change_nothing() {
    for family in MERGING {
        let render = |own: &str| Case::of(family).own(own).render().unwrap();
        assert_eq!(render("\u{feff}a = 1\r\nb = 2\r\n"), render("a = 1\nb = 2\n"), "{family}");
        assert_eq!(render(" \r\n"), Case::of(family).render().unwrap(), "{family}");
    }
}

#[test]
fn the_limit_counts_what_joins_the_cluster() {
    let own = format!("a = \"{}\"", "x".repeat(MAX_BYTES - 100));
    for family in MERGING {
        assert!(matches!(Case::of(family).own(&own).render(), Err(UserDataError::TooLarge(_))), "{family}");
    }
}

#[test]
fn custom_user_data_passes_through_up_to_the_limit() {
    let custom = |own: &str| Case::of("Custom").own(own).render();
    let longest = "x\r\n ".repeat(MAX_BYTES / 4);
    assert_eq!(custom(&longest).unwrap(), longest);
    assert_eq!(custom(&format!("{longest}x")), Err(UserDataError::TooLarge(MAX_BYTES + 1)));
    assert_eq!(Case::of("Ubuntu").render(), Err(UserDataError::Family("Ubuntu".into())));
}

#[test]
fn types_whose_user_data_is_the_same_ask_for_their_template_once() {
    for (family, templates) in [("AL2023", 2), ("Custom", 1)] {
        let mut scene =
            Scene::new([kind("a", [on_demand(1.0)]), with_resource(kind("b", [on_demand(2.0)]), PODS, "58")]);
        scene.class.spec.ami_family = Some(family.into());
        let request = scene.prepared().order.request;
        assert_eq!((request.template_names().count(), request.overrides().len()), (templates, 2), "{family}");
    }
}
