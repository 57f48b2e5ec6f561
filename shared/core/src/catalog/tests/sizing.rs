use super::*;
use crate::quantity::Quantity;
use crate::resources::*;

#[test]
fn pods_and_memory_follow_the_family_the_architecture_and_the_kubelet() {
    let full = json!({"maxPods": 110});
    for (name, family, kubelet, reserved_interfaces, expected) in [
        ("m5.large", "AL2023", json!({}), 0, ["29", "7577Mi", "6903Mi"]),
        ("m6g.large", "AL2023", json!({}), 0, ["29", "7518Mi", "6844Mi"]),
        ("m5.large", "AL2023", full.clone(), 0, ["110", "7577Mi", "6903Mi"]),
        ("m5.large", "Bottlerocket", full.clone(), 0, ["110", "7577Mi", "6012Mi"]),
        ("m5.large", "Bottlerocket", json!({}), 1, ["20", "7577Mi", "7002Mi"]),
        ("m5.large", "AL2", json!({}), 1, ["20", "7577Mi", "6903Mi"]),
        ("m5.large", "Custom", json!({}), 3, ["0", "7577Mi", "6903Mi"]),
        ("m5.large", "Windows2022", json!({}), 0, ["110", "7577Mi", "6012Mi"]),
        ("m5.large", "AL2023", json!({"podsPerCore": 4}), 0, ["8", "7577Mi", "6903Mi"]),
        ("m5.large", "Bottlerocket", json!({"podsPerCore": 4}), 0, ["29", "7577Mi", "6903Mi"]),
    ] {
        let mut case = Case::of(name).spec(json!({"amiFamily": family, "kubelet": kubelet}));
        case.settings.reserved_interfaces = reserved_interfaces;
        assert_eq!(
            [case.capacity(PODS), case.capacity(MEMORY), case.allocatable(MEMORY)],
            expected,
            "{family} {kubelet}"
        );
    }
}

#[test]
fn reserved_cpu_grows_in_bands() {
    for (name, left) in [
        ("m6g.medium", "940m"),
        ("m5.large", "1930m"),
        ("m5.xlarge", "3920m"),
        ("m5.2xlarge", "7910m"),
        ("m5.24xlarge", "95690m"),
    ] {
        assert_eq!(Case::of(name).allocatable(CPU), left);
    }
}

#[test]
fn kubelet_settings_replace_defaults_one_resource_at_a_time() {
    let with = |kubelet: Value| Case::of("m5.large").spec(json!({"kubelet": kubelet}));
    let case = with(json!({"kubeReserved": {"cpu": "200m", "pid": "1000"}, "systemReserved": {"memory": "100Mi"}}));
    assert_eq!([CPU, MEMORY, EPHEMERAL_STORAGE].map(|name| case.allocatable(name)), ["1800m", "6803Mi", "18253610976"]);
    assert!(!case.resolve().allocatable.contains("pid"));

    let case = with(json!({"evictionHard": {"memory.available": "100%", "nodefs.available": "25%"}}));
    assert_eq!([MEMORY, EPHEMERAL_STORAGE].map(|name| case.allocatable(name)), ["7003Mi", "14Gi"]);
    assert_eq!(with(json!({"evictionHard": {"memory.available": "500Mi"}})).allocatable(MEMORY), "6503Mi");
    assert_eq!(with(json!({"evictionSoft": {"memory.available": "500Mi"}})).allocatable(MEMORY), "6903Mi");
}

#[test]
fn ephemeral_storage_is_the_first_source_that_applies() {
    let disk = |device: &str, size: &str| json!({"deviceName": device, "ebs": {"volumeSize": size}});
    let two = json!([disk("/dev/xvda", "30Gi"), disk("/dev/xvdb", "40Gi")]);
    let marked = json!([disk("/dev/xvda", "30Gi"), {"rootVolume": true, "ebs": {"volumeSize": "60Gi"}}]);
    for (name, spec, size) in [
        ("m5d.large", json!({"instanceStorePolicy": "RAID0", "blockDeviceMappings": marked}), "75G"),
        ("m5.large", json!({"instanceStorePolicy": "RAID0", "blockDeviceMappings": marked}), "60Gi"),
        ("m5d.large", json!({"blockDeviceMappings": two}), "30Gi"),
        ("m5.large", json!({"amiFamily": "Bottlerocket", "blockDeviceMappings": two}), "40Gi"),
        ("m5.large", json!({"amiFamily": "Custom", "blockDeviceMappings": two}), "40Gi"),
        ("m5.large", json!({"amiFamily": "Windows2019", "blockDeviceMappings": two}), "50Gi"),
        ("m5d.large", json!({"amiFamily": "Windows2019", "instanceStorePolicy": "RAID0"}), "50Gi"),
        ("m5.large", json!({}), "20Gi"),
    ] {
        assert_eq!(Case::of(name).spec(spec.clone()).capacity(EPHEMERAL_STORAGE), size, "{spec}");
    }
}

#[test]
fn the_images_own_volumes_take_attachment_slots() {
    let slots = |spec| Case::of("m7i.large").spec(spec).resolve().volume_slots;
    let data_disk = json!([{"deviceName": "/dev/xvdb", "ebs": {"volumeSize": "40Gi"}}]);
    for with_two in [
        json!({"amiFamily": "Bottlerocket"}),
        json!({"amiFamily": "Bottlerocket", "blockDeviceMappings": data_disk}),
        json!({"amiFamily": "AL2023", "blockDeviceMappings": data_disk}),
    ] {
        assert_eq!(slots(with_two), slots(json!({})) - 1);
    }
}

#[test]
fn devices_become_resources() {
    for (name, resource, count) in [
        ("p5.48xlarge", NVIDIA_GPU, "8"),
        ("p5.48xlarge", EFA, "32"),
        ("p5.48xlarge", PODS, "100"),
        ("inf2.24xlarge", NEURON, "6"),
        ("inf2.24xlarge", NEURON_CORE, "12"),
        ("m5.large", POD_ENI, "9"),
        ("m7i-flex.large", POD_ENI, "3"),
        ("g5.xlarge", POD_ENI, "4"),
        ("t3.large", POD_ENI, "0"),
        ("m4.large", POD_ENI, "0"),
        ("c9g.large", POD_ENI, "0"),
        ("m5.large", PRIVATE_IPV4_ADDRESS, "0"),
    ] {
        assert_eq!(Case::of(name).allocatable(resource), count, "{name} {resource}");
    }
    assert_eq!(Case::of("m5.large").spec(json!({"amiFamily": "Windows2025"})).capacity(PRIVATE_IPV4_ADDRESS), "9");
}

#[test]
fn branch_interfaces_are_those_of_the_vpc_resource_controller() {
    for (name, count) in [
        ("m5.8xlarge", "54"),
        ("m7g.12xlarge", "54"),
        ("m6i.8xlarge", "84"),
        ("c6a.12xlarge", "114"),
        ("c8i.8xlarge", "82"),
        ("m7i-flex.12xlarge", "114"),
        ("m8azn.metal-12xl", "106"),
        ("m9g.large", "9"),
        ("d3.xlarge", "42"),
        ("i4i.xlarge", "6"),
        ("p5.48xlarge", "120"),
        ("g7e.2xlarge", "120"),
        ("i4i.large", "0"),
        ("c8gn.metal-24xl", "0"),
        ("hpc7a.96xlarge", "0"),
    ] {
        assert_eq!(Case::of(name).capacity(POD_ENI), count, "{name}");
    }
}

#[test]
fn the_smallest_types_are_not_expected_to_have_more_memory_than_they_report() {
    // What nodes reported on AL2, in MiB.
    for (name, reported) in [("t3.nano", 423), ("t3a.nano", 425), ("t3.micro", 920), ("t4g.micro", 921)] {
        let expected = Case::of(name).resolve().capacity.get(MEMORY);
        let close_below = Quantity::from_mebibytes(reported - 40)..=Quantity::from_mebibytes(reported);
        assert!(close_below.contains(&expected), "{name}: {expected}");
    }
    assert_eq!(Case::of("t3.small").capacity(MEMORY), "1894Mi", "from 2 GiB on, the share is enough");
}

#[test]
fn a_type_with_part_of_a_core_is_not_launched_but_keeps_its_offerings() {
    for name in ["m1.small", "t1.micro"] {
        let case = Case::of(name);
        assert!(case.available().is_empty() && !case.resolve().offerings.is_empty(), "{name}");
    }
    assert!(!Case::of("m1.medium").available().is_empty());
}

#[test]
fn an_efa_only_interface_on_the_first_card_carries_no_pods() {
    let interface =
        |card, device, kind| json!({"networkCardIndex": card, "deviceIndex": device, "interfaceType": kind});
    let interfaces = [interface(0, 0, "interface"), interface(0, 1, "efa-only"), interface(1, 0, "efa-only")];
    let spec = json!({"networkInterfaces": interfaces});
    let case = Case::of("p5.48xlarge").spec(spec.clone());
    assert_eq!([case.capacity(PODS), case.capacity(EFA)], ["51", "2"]);
    assert!(!case.available().is_empty());
    assert!(Case::of("m5.large").spec(spec).available().is_empty());
}

#[test]
fn a_type_that_registered_small_no_longer_fits_the_pod_it_was_launched_for() {
    let with_image = |id| Case::of("t3.small").status(json!({"amis": [{"id": id, "requirements": []}]}));
    let mut case = with_image("ami-1");
    let estimate = case.resolve();
    let pod: Resources =
        [(MEMORY, estimate.allocatable.get(MEMORY) - Quantity::from_mebibytes(20))].into_iter().collect();
    assert!(pod.fits_in(&estimate.allocatable));

    case.observed.record("t3.small", "ami-1", estimate.capacity.get(MEMORY) - Quantity::from_mebibytes(50), at(0));
    assert!(!pod.fits_in(&case.resolve().allocatable));
    let other_image = Case { observed: case.observed.clone(), ..with_image("ami-2") };
    assert!(pod.fits_in(&other_image.resolve().allocatable));
    case.now = at(60 * 24 * 60);
    assert!(pod.fits_in(&case.resolve().allocatable));
}

#[test]
fn the_lowest_memory_seen_wins_until_it_expires() {
    let mut observed = ObservedMemory::default();
    let mut record =
        |mib, days: i64| observed.record("t3.small", "ami-1", Quantity::from_mebibytes(mib), at(days * 1440));
    let changed = [record(1900, 0), record(1900, 0), record(1950, 1), record(0, 1), record(1850, 2), record(1850, 30)];
    assert_eq!(changed, [true, false, false, false, true, true]);
    assert_eq!([record(1950, 89), record(1950, 90)], [false, true]);

    let mut merged = ObservedMemory::default();
    merged.merge(&observed);
    assert_eq!(merged, observed);
    merged.prune(at(150 * 1440));
    assert_eq!(merged, ObservedMemory::default());
}

#[test]
fn reserved_system_cpus_replace_both_other_reservations_of_cpu() {
    let with = |name, cpus| {
        Case::of(name).spec(json!({"kubelet": {"reservedSystemCPUs": cpus, "systemReserved": {"cpu": "1"}}}))
    };
    assert_eq!(with("m5.xlarge", "0-1").allocatable(CPU), "2");
    assert_eq!(with("m5.2xlarge", "0-2,1,7").allocatable(CPU), "4");
    assert_eq!(with("m5.xlarge", "0,4").allocatable(PODS), "0", "its kubelet would not start");
}

#[test]
fn a_node_without_storage_isolation_offers_no_storage() {
    let case = Case::of("m5.large").spec(json!({"kubelet": {"localStorageCapacityIsolation": false}}));
    assert_eq!(case.allocatable(EPHEMERAL_STORAGE), "0");
}

#[test]
fn kubelet_settings_in_user_data_count_where_they_reach_the_node() {
    let node_config =
        |kubelet| format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{kubelet: {kubelet}}}\n");
    let config = node_config("{config: {maxPods: 9, systemReserved: {cpu: 500m, memory: 1000Mi}}}");
    let mime = format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n\
         --B\nContent-Type: application/node.eks.aws\n\n{config}\n--B--\n"
    );
    let flags = node_config("{flags: ['--max-pods=9', '--system-reserved=cpu=1']}");
    let toml = "[settings.kubernetes.system-reserved]\ncpu = '500m'\nmemory = '1000Mi'";
    let script = "#!/bin/bash\n# --max-pods=5\nbootstrap.sh c --kubelet-extra-args '--max-pods=9 --reserved-cpus 0'";
    let own = json!({"systemReserved": {"cpu": "100m"}});
    for (family, user_data, kubelet, expected) in [
        ("AL2023", config.as_str(), json!({}), ["1430m", "5903Mi", "29"]),
        ("AL2023", &mime, json!({}), ["1430m", "5903Mi", "29"]),
        ("AL2023", &config, own.clone(), ["1830m", "5903Mi", "29"]),
        ("AL2023", &flags, own.clone(), ["930m", "6903Mi", "9"]),
        (
            "AL2023",
            &node_config("{flags: ['--kube-reserved=cpu=1', '--eviction-hard=pid.available<9']}"),
            json!({}),
            ["1", "7577Mi", "29"],
        ),
        ("Bottlerocket", toml, json!({}), ["1430m", "5903Mi", "29"]),
        ("Bottlerocket", toml, own, ["1830m", "6903Mi", "29"]),
        ("Custom", &mime, json!({}), ["1430m", "5903Mi", "9"]),
        ("Custom", script, json!({}), ["1", "6903Mi", "9"]),
        ("AL2", &config, json!({}), ["1930m", "6903Mi", "29"]),
    ] {
        let case = Case::of("m5.large").spec(json!({"amiFamily": family, "userData": user_data, "kubelet": kubelet}));
        assert_eq!([CPU, MEMORY, PODS].map(|name| case.allocatable(name)), expected, "{family}: {user_data}");
    }
}

#[test]
fn the_image_reserves_memory_for_both_network_cards_of_two_families() {
    for (name, pods) in [("i7ie.48xlarge", 737), ("i8ge.48xlarge", 1178), ("c6in.32xlarge", 394)] {
        let resolved = Case::of(name).resolve();
        let reserved = resolved.capacity.get(MEMORY) - resolved.allocatable.get(MEMORY);
        assert_eq!(reserved.units() >> 20, 255 + 11 * pods + 100, "{name}");
    }
}
