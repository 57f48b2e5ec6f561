//! Virtual time. Tokio's clock is paused, so it jumps to the next timer whenever every task waits.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// A moment, as the time since the simulation began.
pub type Time = Duration;

/// Monday, 4 January 2027, at midnight UTC.
const FIRST_MOMENT: Timestamp = Timestamp::constant(1_799_020_800, 0);

thread_local! {
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(crate) fn start() {
    START.set(Some(Instant::now()));
}

pub(crate) fn now() -> Time {
    START.get().map(|start| start.elapsed()).unwrap_or_default()
}

pub(crate) fn timestamp(time: Time) -> Timestamp {
    FIRST_MOMENT + time
}

/// As Kubernetes writes a time: in whole seconds.
pub(crate) fn text(time: Time) -> String {
    timestamp(seconds(time.as_secs())).to_string()
}

pub(crate) fn parse(text: &str) -> Option<Time> {
    text.parse::<Timestamp>().ok()?.duration_since(FIRST_MOMENT).try_into().ok()
}

/// Reads a duration such as `1h30m`. `Never` is none.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(60 * count)
}

pub const fn hours(count: u64) -> Duration {
    minutes(60 * count)
}
