use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn requirement(operator: &str, values: &[&str]) -> Requirement {
    (&RequirementSpec::new("key", operator.into(), values.iter().copied())).try_into().unwrap()
}

#[test]
fn a_contradiction_is_not_does_not_exist() {
    let contradiction = requirement("In", &["a"]).intersection(&requirement("In", &["b"]));
    assert!(!contradiction.is_satisfiable());
    assert!(!contradiction.intersects(&Requirement::absent()));
}

#[test]
fn exists_with_not_in_still_needs_the_label() {
    let both = Requirement::exists().intersection(&requirement("NotIn", &["a"]));
    assert_eq!([None, Some("a"), Some("b")].map(|label| both.matches(label)), [false, false, true]);
}

#[test]
fn bounds_take_only_integers_and_can_cross() {
    let small = requirement("Gt", &["2"]).intersection(&requirement("Lte", &["4"]));
    assert_eq!(["2", "3", "4", "5", "three"].map(|value| small.allows(value)), [false, true, true, false, false]);
    assert!(!small.intersects(&requirement("Gte", &["5"])));
    assert!(!small.intersects(&requirement("NotIn", &["3", "4"])));
    assert!(!requirement("Gt", &[&i64::MAX.to_string()]).is_satisfiable());
}

#[test]
fn the_larger_min_values_wins() {
    let [two, five] = [2, 5].map(|least| Requirement::exists().with_min_values(Some(least)));
    assert_eq!(two.intersection(&five).min_values(), Some(5));
}

#[test]
fn a_bad_requirement_names_its_key_and_cause() {
    let error = |operator: &str, values: &[&str]| {
        let spec = RequirementSpec::new("size", operator.into(), values.iter().copied());
        Requirements::from_specs([&spec]).unwrap_err().to_string()
    };
    assert_eq!(error("Gt", &["big"]), r#"requirement on "size": Gt takes one integer, not ["big"]"#);
    assert_eq!(error("Near", &[]), r#"requirement on "size": unknown operator "Near""#);
}

#[test]
fn an_alias_narrows_the_key_it_stands_for() {
    let both: Requirements = [
        (labels::ZONE, Requirement::one_of(["a", "b"])),
        ("topology.ebs.csi.aws.com/zone", Requirement::one_of(["b", "c"])),
    ]
    .into_iter()
    .collect();
    assert_eq!(both.single_value(labels::ZONE), Some("b"));
}

#[test]
fn a_planned_node_can_gain_well_known_labels_but_not_custom_ones() {
    let admits = |key: &str, wanted| Requirements::new().admit(&[(key, wanted)].into_iter().collect());
    assert_eq!(admits(labels::ZONE, Requirement::equal_to("a")), Ok(()));
    assert_eq!(admits("team", Requirement::none_of(["a"])), Ok(()));
    assert_eq!(admits("team", Requirement::absent()), Ok(()));
    assert_eq!(admits("team", Requirement::exists()), Err(Incompatibility::UndefinedLabel { key: "team".into() }));
}

const LABELS: [Option<&str>; 9] =
    [None, Some("a"), Some("other"), Some("0"), Some("1"), Some("2"), Some("3"), Some("4"), Some("99")];

fn any_requirement() -> impl Strategy<Value = Requirement> {
    let values = prop::sample::subsequence(vec!["a", "0", "1", "2", "3"], 1..4);
    let listed = (prop::sample::select(vec!["In", "NotIn", "Exists", "DoesNotExist"]), values);
    let compared = (prop::sample::select(vec!["Gt", "Gte", "Lt", "Lte"]), 0..4_i64);
    prop_oneof![
        listed.prop_map(|(operator, values)| requirement(operator, &values)),
        compared.prop_map(|(operator, bound)| requirement(operator, &[&bound.to_string()])),
    ]
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn an_intersection_matches_what_all_parts_match(parts in prop::collection::vec(any_requirement(), 1..5)) {
        let all: Requirements = parts.iter().map(|part| ("key", part.clone())).collect();
        let reread = Requirements::from_specs(&all.to_specs()).unwrap();
        for label in LABELS {
            let expected = parts.iter().all(|part| part.matches(label));
            prop_assert_eq!(all.get("key").unwrap().matches(label), expected);
            prop_assert_eq!(reread.get("key").unwrap().matches(label), expected);
        }
    }

    #[test]
    fn two_requirements_intersect_when_some_label_matches_both(a in any_requirement(), b in any_requirement()) {
        prop_assert_eq!(a.intersects(&b), LABELS.into_iter().any(|label| a.matches(label) && b.matches(label)));
    }
}
