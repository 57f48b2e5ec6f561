use super::*;

impl Stored for Vec<u64> {
    const CONFIG_MAP: &'static str = "numbers";
}

fn config_map_with(bytes: Vec<u8>) -> ConfigMap {
    ConfigMap { binary_data: Some([(KEY.to_owned(), ByteString(bytes))].into()), ..Default::default() }
}

#[test]
fn a_value_comes_back_as_it_was_stored() {
    assert_eq!(decode(&config_map_with(encode(&vec![1, 2, 3]).unwrap())), Some(vec![1_u64, 2, 3]));
}

#[test]
fn a_damaged_or_empty_cache_counts_as_none() {
    assert_eq!(decode::<Vec<u64>>(&config_map_with(b"not gzip".to_vec())), None);
    assert_eq!(decode::<Vec<u64>>(&ConfigMap::default()), None);
}

#[test]
fn a_value_too_large_for_a_config_map_is_refused_by_name() {
    let noise: Vec<u64> = (0..150_000_u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
    assert!(encode(&noise).unwrap_err().to_string().contains("ConfigMap numbers"));
}

#[test]
fn a_decoded_value_is_reused_only_while_its_bytes_are_stored() {
    let last = Decoded::<Vec<u64>>::default();
    let stored = |number| config_map_with(encode(&vec![number]).unwrap());
    let first = last.of(&stored(1)).unwrap();
    assert!(Arc::ptr_eq(&first, &last.of(&stored(1)).unwrap()));
    assert_eq!(*last.of(&stored(2)).unwrap(), [2]);
    assert_eq!(last.of(&config_map_with(b"not gzip".to_vec())), None);
}
