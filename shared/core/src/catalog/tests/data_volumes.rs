use serde_json::json;

use crate::api::EC2NodeClass;
use crate::catalog::{Catalog, InstanceType, VolumeRange};
use crate::keys::VOLUME_SIZE;
use crate::resources::{EPHEMERAL_STORAGE, Resources};
use crate::testing::{NOW, object};

const GIB: i64 = 1 << 30;

fn class(range: &str, spec: &str) -> EC2NodeClass {
    let mut class = EC2NodeClass::new("a", object(json!({}), spec));
    class.annotate(VOLUME_SIZE, range);
    class
}

fn resolved(class: &EC2NodeClass, name: &str) -> InstanceType {
    let types = Catalog::built_in().resolve(class, &Default::default(), &Default::default(), &Default::default(), NOW);
    types.into_iter().find(|each| &*each.name == name).unwrap()
}

#[test]
fn every_size_leaves_the_pods_their_requests_and_the_system_ten_gibibytes() {
    let each = resolved(&class("20Gi-500Gi", ""), "c6a.large");
    let (volume, most) = (each.extras.volume.unwrap(), each.allocatable.get(EPHEMERAL_STORAGE).units());
    assert_eq!([0, 6, 8, 60].map(|gib| volume.gib_for(gib * GIB)), [20, 20, 30, 80]);
    assert_eq!((most / GIB, volume.gib_for(most)), (438, 500));
    for requested in (GIB..most).step_by(7 << 30) {
        let mut allocatable = Resources::new();
        volume.set_allocatable(volume.gib_for(requested), &mut allocatable);
        assert!((10..20).contains(&((allocatable.get(EPHEMERAL_STORAGE).units() - requested) / GIB)), "{requested}");
    }
    assert!((volume.surcharge(120) * 730.0 - 8.0).abs() < 1e-9);
}

#[test]
fn the_range_is_for_the_volume_that_pods_use() {
    let sizes = |spec: &str| {
        let mappings = class("", spec).spec.with_data_volume(70).block_device_mappings.into_iter();
        Vec::from_iter(
            mappings.map(|it| format!("{} {}", it.device_name.unwrap(), it.ebs.unwrap().volume_size.unwrap())),
        )
    };
    let root = "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 5Gi}}]";
    assert_eq!(sizes("amiFamily: Bottlerocket"), ["/dev/xvda 4Gi", "/dev/xvdb 70Gi"]);
    assert_eq!(sizes(&format!("amiFamily: Bottlerocket, {root}")), ["/dev/xvda 5Gi", "/dev/xvdb 70Gi"]);
    assert_eq!(sizes(root), ["/dev/xvda 70Gi"]);
    let local = class("20Gi-500Gi", "instanceStorePolicy: RAID0");
    assert_eq!(["m5d.large", "m5.large"].map(|name| resolved(&local, name).extras.volume.is_some()), [false, true]);
}

#[test]
fn a_range_is_read_as_people_type_it() {
    assert_eq!(VolumeRange::of(&class(" 20G – 1Ti ", "")), Ok(Some(VolumeRange { min_gib: 19, max_gib: 1024 })));
    for text in ["100Gi", "20-500", "500Gi-20Gi", "20Gi-20Ti"] {
        assert!(VolumeRange::of(&class(text, "")).unwrap_err().contains("such as 20Gi-500Gi"), "{text}");
    }
}
