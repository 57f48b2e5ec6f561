//! Durations in Go's syntax, which Kubernetes objects use.

use jiff::{SignedDuration, Timestamp};

/// Stands for an endless duration where the API allows one.
pub const NEVER: &str = "Never";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDuration {
    #[error("{0:?} is not a duration such as 90s or 1h30m (the largest unit is h)")]
    Malformed(String),
    #[error("{0:?} is longer than the longest duration, about 292 years")]
    TooLong(String),
}

/// Reads what Go's `time.ParseDuration` reads: a sign, then numbers that each have a unit.
pub fn parse(text: &str) -> Result<SignedDuration, InvalidDuration> {
    let malformed = || InvalidDuration::Malformed(text.to_owned());
    let too_long = || InvalidDuration::TooLong(text.to_owned());
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';

    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    match rest {
        "" => return Err(malformed()),
        "0" => return Ok(SignedDuration::ZERO),
        _ => {}
    }
    let mut total = 0_i128;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        rest = tail;

        let unit = nanoseconds_in(unit).ok_or_else(malformed)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(malformed());
        }
        let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().map_err(|_| too_long())? };
        let fraction = fraction.bytes().rev().fold(0, |less, digit| (i128::from(digit - b'0') * unit + less) / 10);
        total = total.saturating_add(i128::from(whole) * unit + fraction);
    }
    let signed = if text.starts_with('-') { -total } else { total };
    i64::try_from(signed).map(SignedDuration::from_nanos).map_err(|_| too_long())
}

/// As [`parse`], with `None` for `Never`.
pub fn parse_or_never(text: &str) -> Result<Option<SignedDuration>, InvalidDuration> {
    if text == NEVER { Ok(None) } else { parse(text).map(Some) }
}

/// `start + length`, saturating on overflow.
pub fn after(start: Timestamp, length: SignedDuration) -> Timestamp {
    start.saturating_add(length).unwrap_or(Timestamp::MAX)
}

fn nanoseconds_in(unit: &str) -> Option<i128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

#[cfg(test)]
mod tests;
