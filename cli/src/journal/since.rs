//! The value of `--since`.

use jiff::civil::DateTime;
use jiff::{Span, Timestamp, Zoned};

/// A length of time before now, or a time. One without an offset is local.
pub(crate) fn parse_since(text: &str) -> Result<Timestamp, String> {
    let (text, now) = (text.trim(), Zoned::now());
    let ago = || now.checked_sub(text.to_lowercase().parse::<Span>().ok()?.abs()).ok();
    let local = || text.parse::<DateTime>().ok()?.to_zoned(now.time_zone().clone()).ok();
    let time = text.parse().ok().or_else(|| Some(ago().or_else(local)?.timestamp()));
    match time.ok_or("give a length of time such as 90m, 24h or 7d, or a time such as 2027-01-02T03:00")? {
        time if time > now.timestamp() => Err("that is in the future".into()),
        time => Ok(time.max(Timestamp::UNIX_EPOCH)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_and_times_are_taken_as_people_type_them() {
        let hours_ago = |text| (Timestamp::now().duration_since(parse_since(text).unwrap()).as_secs() + 30) / 3600;
        assert_eq!(["24h", " 24H ", "120m", "1h 60m"].map(hours_ago), [24, 24, 2, 2]);
        assert!((167..=169).contains(&hours_ago("7d")));
        assert_eq!(parse_since("2020-01-02T03:00:00+01:00").unwrap().to_string(), "2020-01-02T02:00:00Z");
        assert!(parse_since("2020-01-02").is_ok() && parse_since("2020-01-02 03:12").is_ok());
        assert!(parse_since("yesterday").unwrap_err().contains("24h") && parse_since("24").is_err());
        assert_eq!(parse_since("9000-01-01").unwrap_err(), "that is in the future");
    }
}
