use joiner_core::api::NodePool;

use super::*;

fn event(object: &str, message: &str) -> Event {
    Event::warning(&NodePool::new(object, Default::default()), "Reason", message)
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

#[test]
fn a_repeat_has_the_same_name_and_another_cause_has_not() {
    assert_eq!(name(&event("a", "x")), name(&event("a", "x")));
    assert_ne!(name(&event("a", "x")), name(&event("a", "y")));
}

#[test]
fn the_longest_object_name_still_gives_a_valid_event_name() {
    let name = name(&event(&format!("{}.{}", "a".repeat(199), "b".repeat(53)), "x"));
    assert!(name.len() <= 253 && !name.contains(".."), "{name}");
}

#[test]
fn a_repeat_is_counted_only_after_five_minutes() {
    let stamped = |seconds| stored(&event("a", "x"), at(seconds));
    assert_eq!(repeat(stamped(0), &stamped(299)), None);
    assert_eq!(repeat(stamped(0), &stamped(300)).unwrap().count, Some(2));
}

#[test]
fn every_one_of_many_events_is_published_in_some_batch() {
    let events: Vec<_> = (0..250).map(|n| event(&format!("p{n}"), "x")).collect();
    let batches: Vec<_> = (0..3).flat_map(|minute| batch_due(&events, at(minute * 60)).to_vec()).collect();
    assert_eq!(batches, events);
    assert!(batch_due::<Event>(&[], at(60)).is_empty());
}
