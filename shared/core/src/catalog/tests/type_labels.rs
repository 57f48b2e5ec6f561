use super::*;
use crate::labels::*;
use crate::requirements::Requirement;

#[test]
fn labels_come_from_the_name_and_the_hardware() {
    for (name, key, value) in [
        ("inf2.xlarge", INSTANCE_CATEGORY, Some("inf")),
        ("inf2.xlarge", INSTANCE_GENERATION, Some("2")),
        ("inf2.xlarge", INSTANCE_ACCELERATOR_NAME, Some("inferentia2")),
        ("inf2.xlarge", INSTANCE_ACCELERATOR_MANUFACTURER, Some("aws")),
        ("dl2q.24xlarge", INSTANCE_ACCELERATOR_NAME, Some("qualcomm-ai100")),
        ("u-6tb1.56xlarge", INSTANCE_CATEGORY, Some("u")),
        ("u-6tb1.56xlarge", INSTANCE_GENERATION, Some("1")),
        ("u7i-12tb.224xlarge", INSTANCE_GENERATION, Some("7")),
        ("m7i-flex.large", INSTANCE_CAPABILITY_FLEX, Some("true")),
        ("m7i.metal-24xl", INSTANCE_SIZE, Some("metal-24xl")),
        ("m7i.metal-24xl", INSTANCE_HYPERVISOR, Some("")),
        ("m6g.large", ARCH, Some("arm64")),
        ("t2.micro", ARCH, Some("amd64")),
        ("m5d.large", INSTANCE_LOCAL_NVME, Some("75")),
        ("d2.xlarge", INSTANCE_LOCAL_NVME, None),
        ("m5.large", INSTANCE_EBS_BANDWIDTH, Some("4750")),
        ("m3.xlarge", INSTANCE_EBS_BANDWIDTH, None),
        ("m5.large", INSTANCE_NETWORK_BANDWIDTH, Some("750")),
        ("c6in.32xlarge", INSTANCE_NETWORK_BANDWIDTH, Some("200000")),
        ("p4d.24xlarge", INSTANCE_NETWORK_BANDWIDTH, Some("400000")),
        ("trn2.48xlarge", INSTANCE_NETWORK_BANDWIDTH, Some("3200000")),
        ("t2.micro", INSTANCE_NETWORK_BANDWIDTH, None),
        ("m5.large", INSTANCE_GPU_COUNT, None),
        ("g6.xlarge", INSTANCE_GPU_FRACTIONAL, None),
    ] {
        assert_eq!(Case::of(name).resolve().requirements.single_value(key), value, "{name} {key}");
    }
}

#[test]
fn a_fractional_gpu_is_offered_as_one_and_can_be_avoided() {
    let sliced = Case::of("g6f.xlarge");
    assert_eq!([sliced.capacity("nvidia.com/gpu"), sliced.allocatable("nvidia.com/gpu")], ["1", "1"]);
    let whole_only = [(INSTANCE_GPU_FRACTIONAL, Requirement::absent())].into_iter().collect();
    assert!(!sliced.resolve().is_compatible(&whole_only));
    assert!(Case::of("g6.xlarge").resolve().is_compatible(&whole_only));
}

#[test]
fn windows_runs_on_amd64_only() {
    let windows = |name| Case::of(name).spec(json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}));
    let labels = windows("m5.large").resolve().requirements.labels();
    assert_eq!([&labels[OS], &labels[WINDOWS_BUILD]], ["windows", "10.0.20348"]);
    assert_eq!(windows("m6g.large").resolve().requirements.get(OS), None);
    assert!(windows("m6g.large").available().is_empty());
}

#[test]
fn a_type_takes_the_first_image_that_suits_it_or_drops_out() {
    let amd64 = json!({"key": ARCH, "operator": "In", "values": ["amd64"]});
    let status = json!({"amis": [
        {"id": "ami-gpu", "requirements": [amd64, {"key": INSTANCE_GPU_COUNT, "operator": "Exists"}]},
        {"id": "ami-any", "requirements": [amd64]},
    ]});
    for (name, image) in [("g6f.xlarge", Some("ami-gpu")), ("m5.large", Some("ami-any")), ("m6g.large", None)] {
        let case = Case::of(name).status(status.clone());
        let chosen = case.try_resolve().map(|resolved| ami_for(&case.class, &resolved).unwrap().id.as_str());
        assert_eq!(chosen, image, "{name}");
    }
}
