use anyhow::anyhow;
use serde_json::json;

use super::*;

fn batch(first: &str, second: &str) -> Trigger {
    Trigger::decode(
        Function::Lifecycle,
        json!({"Records": [{"messageId": "a", "body": first}, {"messageId": "b", "body": second}]}),
    )
}

#[test]
fn anything_but_a_batch_is_a_sweep() {
    for event in [json!({"source": "aws.events"}), json!(null), json!([1]), json!({"Records": 3})] {
        assert!(matches!(Trigger::decode(Function::Lifecycle, event), Trigger::Sweep));
    }
}

#[test]
fn a_failed_reconcile_fails_each_message_and_a_good_one_none() {
    let answer = |outcome| serde_json::to_value(batch("{}", "junk").answer(outcome).unwrap()).unwrap();
    assert_eq!(answer(Ok(())), json!({"batchItemFailures": []}));
    assert_eq!(
        answer(Err(anyhow!("down"))),
        json!({"batchItemFailures": [{"itemIdentifier": "a"}, {"itemIdentifier": "b"}]})
    );
}

#[test]
fn a_failed_sweep_names_its_cause() {
    let error = Trigger::Sweep.answer(Err(anyhow!("down").context("listing pods"))).unwrap_err();
    assert_eq!(format!("{error:#}"), "listing pods: down");
}

#[test]
fn a_new_wake_up_is_not_cut_short_by_an_old_chain_in_its_batch() {
    assert_eq!(batch(r#"{"hops": 1000}"#, "{}").chain(), Chain::default());
}

#[test]
fn a_message_that_carries_a_fact_stays_until_it_is_settled_however_the_invocation_ends() {
    for outcome in [Ok(()), Err(anyhow!("down"))] {
        let event = json!({"Records": [{"messageId": "a"}, {"messageId": "b"}]});
        let trigger = Trigger::decode(Function::Interruption, event);
        trigger.messages()[0].settle();
        let answer = serde_json::to_value(trigger.answer(outcome).unwrap()).unwrap();
        assert_eq!(answer, json!({"batchItemFailures": [{"itemIdentifier": "b"}]}));
    }
}
