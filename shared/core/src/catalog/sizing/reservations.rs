//! The kubelet settings that change allocatable or must agree with each other, wherever a node class sets them.
//! What cannot be read counts as unset; validation reports it.

use std::collections::{BTreeMap, BTreeSet};

use mail_parser::MessageParser;
use serde_json::{Value, json};

use crate::api::{EC2NodeClassSpec, Family};

/// Far more than any instance has.
const HIGHEST_CPU_ID: u32 = 8191;

type Settings = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Reservations {
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    pub kube_reserved: Settings,
    pub system_reserved: Settings,
    pub eviction_hard: Settings,
    /// `reservedSystemCPUs`. It replaces the CPU of both other reservations.
    pub cpus: BTreeSet<u32>,
    /// With `localStorageCapacityIsolation: false`, a node reports no ephemeral storage.
    pub hides_storage: bool,
    image_gc_low: Option<u32>,
    image_gc_high: Option<u32>,
}

/// The low and the high threshold of image garbage collection, where the class sets them.
pub(crate) fn image_gc_thresholds(spec: &EC2NodeClassSpec) -> (Option<u32>, Option<u32>) {
    let all = Reservations::of(spec, Family::of(spec));
    (all.image_gc_low, all.image_gc_high)
}

/// Whether the class sets `reservedSystemCPUs`, in any way.
pub(crate) fn reserves_cpus(spec: &EC2NodeClassSpec) -> bool {
    !Reservations::of(spec, Family::of(spec)).cpus.is_empty()
}

/// The spec with no user data, and with what that said of a node's size in `kubelet`.
pub fn without_user_data(spec: &EC2NodeClassSpec) -> EC2NodeClassSpec {
    let mut bare = EC2NodeClassSpec { user_data: None, ..spec.clone() };
    let [with, without] = [spec, &bare].map(|it| Reservations::of(it, Family::of(spec)).to_config());
    let changed = with.into_iter().zip(without).filter(|(with, without)| with != without);
    bare.kubelet.extend(changed.map(|((field, value), _)| (field.to_owned(), value)));
    bare
}

impl Reservations {
    fn to_config(&self) -> [(&'static str, Value); 9] {
        [
            ("maxPods", json!(self.max_pods)),
            ("podsPerCore", json!(self.pods_per_core)),
            ("kubeReserved", json!(self.kube_reserved)),
            ("systemReserved", json!(self.system_reserved)),
            ("evictionHard", json!(self.eviction_hard)),
            ("reservedSystemCPUs", json!(Vec::from_iter(self.cpus.iter().map(u32::to_string)).join(","))),
            ("localStorageCapacityIsolation", json!(!self.hides_storage)),
            ("imageGCLowThresholdPercent", json!(self.image_gc_low)),
            ("imageGCHighThresholdPercent", json!(self.image_gc_high)),
        ]
    }

    /// `spec.kubelet` overrides the user data's configuration, and a flag overrides both.
    pub(super) fn of(spec: &EC2NodeClassSpec, family: Family) -> Self {
        let mut all = Self::default();
        let user_data = spec.user_data.as_deref().unwrap_or_default().trim_start_matches('\u{feff}').trim_start();
        let (mut flags, is_custom) = (Vec::new(), family == Family::Custom);
        if family == Family::Bottlerocket || is_custom {
            all.read_bottlerocket(user_data);
        }
        for part in parts(user_data).iter().filter(|_| family == Family::Al2023 || is_custom) {
            let documents: Vec<Value> = serde_saphyr::from_multiple(part).unwrap_or_default();
            for kubelet in documents.iter().filter(|it| it["kind"] == "NodeConfig").map(|it| &it["spec"]["kubelet"]) {
                all.read_config(&kubelet["config"], true);
                let own = kubelet["flags"].as_array().into_iter().flatten();
                flags.extend(own.filter_map(Value::as_str).map(String::from));
            }
            if is_custom && part.starts_with("#!") {
                flags.extend(part.lines().filter(|line| !line.trim_start().starts_with('#')).map(String::from));
            }
        }
        // Joiner passes its own limit to every image but a custom one.
        all.max_pods = all.max_pods.filter(|_| is_custom);
        all.read_config(&Value::Object(spec.kubelet.clone().into_iter().collect()), family == Family::Al2023);
        all.read_flags(&flags.join(" "));
        all
    }

    /// nodeadm merges maps key by key. Elsewhere a later map replaces an earlier one.
    fn read_config(&mut self, config: &Value, merges: bool) {
        let count = |field: &str| config[field].as_u64().and_then(|count| u32::try_from(count).ok());
        self.max_pods = count("maxPods").or(self.max_pods);
        self.pods_per_core = count("podsPerCore").or(self.pods_per_core);
        // Bottlerocket takes these as text too.
        let percent = |field: &str| count(field).or_else(|| config[field].as_str()?.parse().ok());
        self.image_gc_low = percent("imageGCLowThresholdPercent").or(self.image_gc_low);
        self.image_gc_high = percent("imageGCHighThresholdPercent").or(self.image_gc_high);
        for (field, known) in [
            ("kubeReserved", &mut self.kube_reserved),
            ("systemReserved", &mut self.system_reserved),
            ("evictionHard", &mut self.eviction_hard),
        ] {
            let Some(given) = config[field].as_object().filter(|given| !given.is_empty()) else { continue };
            known.retain(|_, _| merges);
            known.extend(given.iter().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))));
        }
        if let Some(cpus) = config["reservedSystemCPUs"].as_str() {
            self.cpus = cpu_set(cpus).unwrap_or_default();
        }
        self.hides_storage = config["localStorageCapacityIsolation"].as_bool().map_or(self.hides_storage, |on| !on);
    }

    fn read_bottlerocket(&mut self, user_data: &str) {
        let document: Value = toml::from_str(user_data).unwrap_or_default();
        let settings = &document["settings"]["kubernetes"];
        let names = [
            ("maxPods", "max-pods"),
            ("kubeReserved", "kube-reserved"),
            ("systemReserved", "system-reserved"),
            ("evictionHard", "eviction-hard"),
            ("reservedSystemCPUs", "reserved-cpus"),
            ("imageGCLowThresholdPercent", "image-gc-low-threshold-percent"),
            ("imageGCHighThresholdPercent", "image-gc-high-threshold-percent"),
        ];
        self.read_config(&names.into_iter().map(|(field, key)| (field, settings[key].clone())).collect(), false);
    }

    fn read_flags(&mut self, line: &str) {
        let unquoted = line.replace(['"', '\'', '\\'], "");
        let mut words = unquoted.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let (name, value) = word.split_once('=').unwrap_or((word, words.peek().copied().unwrap_or_default()));
            // A flag replaces the whole map, the image's defaults included.
            let pairs = |sign, defaults: &[(&'static str, &'static str)]| {
                let pairs = defaults.iter().copied().chain(value.split(',').filter_map(|pair| pair.split_once(sign)));
                pairs.map(|(key, amount)| (key.to_owned(), amount.to_owned())).collect()
            };
            match name {
                "--max-pods" => self.max_pods = value.parse().ok().or(self.max_pods),
                "--pods-per-core" => self.pods_per_core = value.parse().ok().or(self.pods_per_core),
                "--kube-reserved" => {
                    self.kube_reserved = pairs('=', &[("cpu", "0"), ("memory", "0"), ("ephemeral-storage", "0")])
                }
                "--system-reserved" => self.system_reserved = pairs('=', &[]),
                "--eviction-hard" => {
                    self.eviction_hard = pairs('<', &[("memory.available", "0%"), ("nodefs.available", "0%")])
                }
                "--reserved-cpus" => self.cpus = cpu_set(value).unwrap_or_default(),
                "--image-gc-low-threshold" => self.image_gc_low = value.parse().ok().or(self.image_gc_low),
                "--image-gc-high-threshold" => self.image_gc_high = value.parse().ok().or(self.image_gc_high),
                _ => {}
            }
        }
    }
}

/// The bodies of a MIME document's parts, or else the text itself.
fn parts(user_data: &str) -> Vec<String> {
    let header = user_data.split_once(':').map_or("", |(name, _)| name);
    let is_mime = ["MIME-Version", "Content-Type"].iter().any(|name| header.eq_ignore_ascii_case(name));
    match is_mime.then(|| MessageParser::default().parse(user_data)).flatten() {
        Some(message) => {
            message.parts.iter().map(|part| String::from_utf8_lossy(part.contents()).trim_start().into()).collect()
        }
        None => vec![user_data.into()],
    }
}

/// A list such as `0-1,4`.
fn cpu_set(list: &str) -> Option<BTreeSet<u32>> {
    let id = |text: &str| text.trim().parse().ok().map(|id: u32| id.min(HIGHEST_CPU_ID));
    let ranges = list.split(',').map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(id(first)?..=id(last)?)
    });
    Some(ranges.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_without_its_user_data_reserves_the_same() {
        let node_config = "kind: NodeConfig\nspec:\n  kubelet:\n    flags: [--reserved-cpus=0-1]\n    config:\n      \
                           systemReserved: {memory: 1Gi}\n      localStorageCapacityIsolation: false";
        for (family, user_data) in [
            ("AL2023", node_config),
            ("Bottlerocket", "[settings.kubernetes.kube-reserved]\nmemory = \"2Gi\""),
            ("Custom", "#!/bin/bash\n/etc/eks/bootstrap.sh --kubelet-extra-args '--max-pods=40'"),
        ] {
            let kubelet = json!({"systemReserved": {"cpu": "100m"}});
            let spec = json!({"amiFamily": family, "userData": user_data, "kubelet": kubelet});
            let spec: EC2NodeClassSpec = serde_json::from_value(spec).unwrap();
            let bare = without_user_data(&spec);
            assert!(bare.user_data.is_none() && bare.kubelet != spec.kubelet, "{family}");
            let [with, without] = [&spec, &bare].map(|it| Reservations::of(it, Family::of(it)).to_config());
            assert_eq!(with, without, "{family}");
        }
    }
}
