use proptest::prelude::*;

use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 123_000_000);

fn error_after(change: impl Fn(&mut Metrics) -> &mut Metrics) -> EmfError {
    change(Metrics::new("Joiner").record("Launches", Unit::Count, 1.0)).lines(NOW).unwrap_err()
}

#[test]
fn a_document_is_one_line_that_names_its_fields() {
    let mut metrics = Metrics::new("Joiner");
    metrics.dimension("Cluster", "prod").dimension("NodePool", " ").property("claim", "a\n\"b\"");
    metrics.record("Launches", Unit::Count, 2.0).record("Wait", Unit::Seconds, 0.5).record("Wait", Unit::Seconds, 1.5);
    let lines = metrics.lines(NOW).unwrap();
    assert!(lines.len() == 1 && !lines[0].contains('\n'));
    let directive = json!({
        "Namespace": "Joiner",
        "Dimensions": [["Cluster"]],
        "Metrics": [{"Name": "Launches", "Unit": "Count"}, {"Name": "Wait", "Unit": "Seconds"}],
    });
    let expected = json!({
        "_aws": {"Timestamp": 1_800_000_000_123_i64, "CloudWatchMetrics": [directive]},
        "Cluster": "prod", "claim": "a\n\"b\"", "Launches": 2.0, "Wait": [0.5, 1.5],
    });
    assert_eq!(serde_json::from_str::<Value>(&lines[0]).unwrap(), expected);
}

#[test]
fn no_samples_make_no_document() {
    assert_eq!(Metrics::new("Joiner").dimension("Cluster", "prod").lines(NOW), Ok(vec![]));
}

#[test]
fn what_cloudwatch_would_drop_is_an_error() {
    for value in [f64::NAN, f64::INFINITY, -1e109] {
        assert!(matches!(error_after(|it| it.record("Wait", Unit::Seconds, value)), EmfError::BadValue { .. }));
    }
    for value in ["pr\u{f6}d", "a\nb", &"x".repeat(1025)] {
        assert!(matches!(error_after(|it| it.dimension("Cluster", value)), EmfError::BadText { .. }));
    }
    for name in ["_aws", "Launches"] {
        assert_eq!(error_after(|it| it.property(name, 1)), EmfError::NameTaken(name.into()));
    }
    let crowded = error_after(|it| (0..31).fold(it, |it, index| it.dimension(format!("d{index}"), "x")));
    assert_eq!(crowded, EmfError::TooManyDimensions(31));
    assert_eq!(error_after(|it| it.property("dump", "x".repeat(256 * 1024))), EmfError::TooLarge("Launches".into()));
}

proptest! {
    #![proptest_config(crate::testing::seeded(12))]

    #[test]
    fn splitting_keeps_every_sample_and_every_limit(
        counts in prop::collection::vec(1..220_usize, 1..220),
        padding in prop_oneof![Just(0), 200_000..220_000_usize],
    ) {
        let mut metrics = Metrics::new("Joiner");
        metrics.property("padding", "x".repeat(padding));
        let mut recorded = BTreeMap::<String, Vec<f64>>::new();
        for (index, count) in counts.into_iter().enumerate() {
            for sample in (0..count).map(|n| n as f64 / 7.0) {
                metrics.record(format!("m{index}"), Unit::None, sample);
                recorded.entry(format!("m{index}")).or_default().push(sample);
            }
        }

        let mut written = BTreeMap::<String, Vec<f64>>::new();
        for line in metrics.lines(NOW).unwrap() {
            prop_assert!(line.len() <= MAX_DOCUMENT_BYTES);
            let document: Value = serde_json::from_str(&line).unwrap();
            let definitions = document["_aws"]["CloudWatchMetrics"][0]["Metrics"].as_array().unwrap();
            prop_assert!((1..=100).contains(&definitions.len()));
            for name in definitions.iter().map(|definition| definition["Name"].as_str().unwrap()) {
                let samples = document[name].as_array().map_or(std::slice::from_ref(&document[name]), Vec::as_slice);
                prop_assert!(samples.len() <= 100);
                written.entry(name.into()).or_default().extend(samples.iter().filter_map(Value::as_f64));
            }
        }
        prop_assert_eq!(written, recorded);
    }
}
