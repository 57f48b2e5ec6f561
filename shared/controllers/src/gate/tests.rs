//! The rows' effects are tested where they are felt, in `disruption`, `drain` and `garbage`.

use super::*;

fn row(reason: Reason) -> String {
    let rule = reason.rule();
    let yes = |is_true| if is_true { "Yes" } else { "No" };
    let pace = match rule.pace {
        Pace::Budgets => "The pool's budgets",
        Pace::Pool => "The pool's pace",
        Pace::Unlimited => "None",
    };
    let room = match rule.room {
        Room::Required => "Yes",
        Room::UntilDeadline => "Up to the deadline",
        Room::FiveMinutes => "Up to five minutes",
        Room::NotNeeded => "No",
    };
    let protection = match rule.protection {
        Protection::Always => "Respected",
        Protection::UntilGracePeriod => "Respected up to `terminationGracePeriod`",
        Protection::WhileReady => "Respected for pods that are still ready",
        Protection::UntilDeadline => "Respected up to the deadline",
    };
    format!("| {pace} | {} | {} | {room} | {protection} |", yes(rule.stops_in_trouble), yes(rule.is_by_choice))
}

#[test]
fn the_table_is_the_one_in_the_docs() {
    let page = include_str!("../../../../docs/reference/gate.md");
    for &reason in Reason::ALL {
        let line = page.lines().find(|line| line.starts_with(&format!("| `{}` |", reason.as_str()))).unwrap();
        assert!(line.ends_with(&row(reason)), "{line}\nshould end with {}", row(reason));
    }
}

#[test]
fn a_claim_whose_node_has_registered_cannot_be_given_up() {
    let mut claim = joiner_planner::testing::World::new().pods("web", 1, "").only_claim();
    assert!(check_unregistered(&claim).is_ok());
    claim.set_true(REGISTERED, jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(check_unregistered(&claim).unwrap_err().reason, Some(Reason::Unused));
}
