mod decisions;
mod messages;

use jiff::{SignedDuration, Timestamp};

const ID: &str = "i-0abc";

/// Seconds from 2026-03-04T10:00:00Z.
fn at(seconds: i64) -> Timestamp {
    "2026-03-04T10:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}
