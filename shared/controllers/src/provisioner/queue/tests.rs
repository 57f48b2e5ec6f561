use serde_json::json;

use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn claims(stem: &str, count: usize, age: i64) -> Vec<NodeClaim> {
    let (made, labels) = (NOW - SignedDuration::from_secs(age), json!({joiner_core::labels::NODE_POOL: "general"}));
    let metadata = |number| json!({"name": format!("{stem}{number}"), "creationTimestamp": made, "labels": labels});
    let claim =
        |number| NodeClaim { metadata: serde_json::from_value(metadata(number)).unwrap(), ..Default::default() };
    (0..count).map(claim).collect()
}

fn queue(made: Vec<NodeClaim>, found: Vec<NodeClaim>, awaited: &[&str]) -> LaunchQueue {
    LaunchQueue::new(made, found, &awaited.iter().map(|name| (*name).to_owned()).collect(), NOW)
}

fn sizes(queue: &LaunchQueue) -> [usize; 3] {
    [&queue.replacements, &queue.others, &queue.backlog].map(Vec::len)
}

#[test]
fn only_more_than_ec2_takes_at_once_is_a_backlog() {
    assert_eq!(sizes(&queue(claims("new", 50, 0), claims("old", 50, 90), &[])), [0, 100, 0]);
    assert_eq!(sizes(&queue(claims("new", 3, 0), claims("old", 51, 90), &[])), [0, 3, 51]);
    let both = queue(claims("new", 51, 0), claims("old", 1, 90), &[]);
    assert_eq!((sizes(&both), both.backlog[0].name()), ([0, 0, 52], "old0"));
}

#[test]
fn a_replacement_is_taken_out_of_a_backlog_that_another_invocation_attends() {
    let found = [claims("young", 1, 1), claims("old", 999, 30)].concat();
    let queue = queue(claims("new", 1, 0), found, &["new0", "old700"]);
    assert_eq!((sizes(&queue), queue.requeue_at), ([2, 0, 0], Some(LONGEST_TRUST)));
}

/// When each launch is accepted by buckets like EC2's, in milliseconds, and how many calls are throttled. Each caller
/// starts at its time.
fn accepted<const N: usize>(mut callers: [(CallPacer, u64, usize); N]) -> ([Vec<u64>; N], usize) {
    // In milliseconds of refill.
    let (all_calls, all_instances) = (50 * 200, 1000 * 500);
    let (mut calls, mut instances, mut throttled) = (all_calls, all_instances, 0);
    let mut times = [const { Vec::new() }; N];
    for millisecond in (0..1_000_000).step_by(10) {
        let now = Duration::from_millis(millisecond);
        (calls, instances) = (all_calls.min(calls + 10), all_instances.min(instances + 10));
        for ((pacer, start, count), times) in callers.iter_mut().zip(&mut times) {
            if millisecond < *start || times.len() == *count || pacer.take(now).is_err() {
                continue;
            }
            throttled += usize::from(calls < 200 || instances < 500);
            if calls < 200 {
                pacer.throttled(now);
                continue;
            }
            calls -= 200;
            if instances < 500 {
                pacer.out_of_instances(now);
                continue;
            }
            instances -= 500;
            times.push(millisecond);
        }
    }
    (times, throttled)
}

#[test]
fn a_backlog_goes_at_ec2s_rate_and_gives_way_to_replacements() {
    // While the limit on calls binds, and once that on instances does.
    for warned_at in [60_000, 400_000] {
        let callers = [(CallPacer::for_others(), 0, 2000), (CallPacer::for_replacements(), warned_at, 100)];
        let ([backlog, replacements], throttled) = accepted(callers);
        assert_eq!((backlog.len(), replacements.len()), (2000, 100));
        let at_ec2s_rate = (2100 - 1000) * 500;
        assert!(backlog[1999] <= at_ec2s_rate + 3000, "{}", backlog[1999]);
        assert!(replacements[2] < warned_at + 200, "{replacements:?}");
        let among_them = backlog.iter().filter(|time| (warned_at..replacements[99]).contains(time)).count();
        assert!(among_them <= 20 && throttled <= 60, "{among_them} among them, {throttled} throttled");
    }
}
