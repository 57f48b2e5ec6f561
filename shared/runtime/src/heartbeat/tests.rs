use anyhow::anyhow;

use super::*;

#[test]
fn an_error_that_the_sweep_survived_is_told_from_one_that_ended_it() {
    let told = |outcome, first_error| {
        let heartbeat = of(Timestamp::UNIX_EPOCH, Mode::Active, &outcome, first_error);
        (heartbeat.outcome, heartbeat.error)
    };
    assert_eq!(told(Ok(()), None), ("ok".into(), None));
    assert_eq!(told(Ok(()), Some("slow")), ("degraded".into(), Some("slow".into())));
    assert_eq!(told(Err(anyhow!("denied")), Some("slow")), ("failed".into(), Some("denied".into())));
}

#[test]
fn a_long_error_is_cut_between_characters() {
    assert_eq!(of(Timestamp::UNIX_EPOCH, Mode::Observe, &Ok(()), Some(&"€".repeat(1000))).error, Some("€".repeat(166)));
}
