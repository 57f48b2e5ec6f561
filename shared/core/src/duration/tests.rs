use super::*;

#[test]
fn reads_what_go_reads() {
    for (text, milliseconds) in [
        ("0", 0),
        ("-0", 0),
        ("90s", 90_000),
        ("+1h30m", 5_400_000),
        ("30m1h", 5_400_000),
        ("1.5h", 5_400_000),
        (".5s", 500),
        ("5.s", 5_000),
        ("-5m", -300_000),
        ("1000µs1000us1000000ns1ms", 4),
        ("0.100000000000000000000000000000000000000000h", 360_000),
    ] {
        assert_eq!(parse(text), Ok(SignedDuration::from_millis(milliseconds)), "{text}");
    }
}

#[test]
fn refuses_what_go_refuses() {
    for text in ["", "-", "3", "s", ".s", "1d", "1H", "1h 30m", " 1h", "1.2.3s", "--1s", "1h-5m", "Never", "１s"] {
        assert_eq!(parse(text), Err(InvalidDuration::Malformed(text.into())));
    }
}

#[test]
fn the_longest_duration_is_that_of_go() {
    assert_eq!(parse("2562047h47m16.854775807s"), Ok(SignedDuration::from_nanos(i64::MAX)));
    for text in ["2562047h47m16.854775808s", "99999999999999999999999999h"] {
        assert_eq!(parse(text), Err(InvalidDuration::TooLong(text.into())));
    }
}

#[test]
fn never_has_no_length() {
    assert_eq!(parse_or_never("Never"), Ok(None));
    assert_eq!(parse_or_never("1h"), Ok(Some(SignedDuration::from_hours(1))));
    assert!(parse_or_never("never").is_err());
}
