use proptest::prelude::*;

use super::Quantity;
use crate::testing::seeded;

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn spellings_of_one_amount_are_equal() {
    for (left, right) in [
        ("1Gi", "1024Mi"),
        ("0.5", "500m"),
        (".5", "+500000u"),
        ("1e3", "1k"),
        ("1E3", "1000."),
        ("1E", "1e18"),
        ("1.5Gi", "1536Mi"),
        ("12e-1", "1200m"),
        ("-1Ki", "-1024"),
        ("0.000000000000000000000000000000000000000000001e45", "1"),
    ] {
        assert_eq!(quantity(left), quantity(right), "{left} and {right}");
    }
    assert_ne!(quantity("1G"), quantity("1Gi"));
}

#[test]
fn what_is_finer_than_a_nano_rounds_up_and_what_is_too_large_is_capped() {
    assert_eq!(quantity("0.1n"), quantity("1n"));
    assert_eq!(quantity("1e-2000000000"), quantity("1n"));
    assert_eq!(quantity("1e2000000000").units(), i64::MAX);
    assert_eq!(quantity("0e2000000000"), Quantity::ZERO);
    assert_eq!(quantity("9Ei").millis(), i64::MAX);
}

#[test]
fn units_and_millis_round_up() {
    assert_eq!(quantity("100u").millis(), 1);
    assert_eq!(quantity("1100m").units(), 2);
    assert_eq!(quantity("0.1Ki").units(), 103);
}

#[test]
fn malformed_text_is_named_in_the_error() {
    for text in ["", ".", "Gi", "1GB", "1gi", "1K", "1.2.3", "1 Gi", "--1", "1e", "1e1.5", "１"] {
        let error = text.parse::<Quantity>().unwrap_err().to_string();
        assert!(error.contains(&format!("{text:?}")), "{error}");
    }
}

#[test]
fn printing_is_canonical() {
    for (text, printed) in [("1024Mi", "1Gi"), ("1.5Gi", "1536Mi"), ("1.93", "1930m"), ("2000", "2k"), ("0Gi", "0")] {
        assert_eq!(quantity(text).to_string(), printed);
    }
}

#[test]
fn bare_json_numbers_are_read() {
    let read: Vec<Quantity> = serde_json::from_str(r#"[2, 0.1, 1e3, "1Ki"]"#).unwrap();
    assert_eq!(read, ["2", "100m", "1k", "1024"].map(quantity));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn printing_then_parsing_keeps_the_value(text in "-?[0-9]{1,22}(\\.[0-9]{0,12})?(n|u|m|k|M|G|Ki|Mi|Gi|Ei|e-?[0-9])?") {
        let value = quantity(&text);
        prop_assert_eq!(quantity(&value.to_string()), value);
    }
}
