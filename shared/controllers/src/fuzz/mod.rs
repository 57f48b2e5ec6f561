//! Damages good input at random. Whatever comes of it, nothing may panic. `make fuzz` runs these for longer.

mod objects;
mod texts;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

/// Pieces that have a meaning to one of the parsers, or lie at the edge of a type.
const PIECES: &[&str] = &[
    "",
    " ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "\u{feff}",
    "\u{b5}",
    "\u{1f600}",
    "\u{130}",
    "-",
    "+",
    ".",
    ",",
    ";",
    ":",
    "*",
    "/",
    "%",
    "#",
    "?",
    "@",
    "=",
    "'",
    "\"",
    "\\",
    "[",
    "]",
    "{",
    "}",
    "&a ",
    "*a",
    "<<: ",
    "!!",
    "--",
    "---\n",
    "0",
    "-1",
    "60",
    "e",
    "E",
    "Ei",
    "n",
    "h",
    "L",
    "W",
    "NaN",
    "inf",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "99999999999999999999999999999999999999999",
    "Never",
    "--B\n",
    "Content-Type: multipart/mixed; boundary=B\n\n",
    "Content-Transfer-Encoding: base64\n",
    "message/rfc822",
    "</powershell>",
    "[[settings]]\n",
];

/// One of the samples, with a few spans replaced, repeated or cut.
fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), 0..6_usize, select(PIECES), select(&[1, 1, 1, 1, 2, 40, 400][..]));
    (select(samples), prop::collection::vec(edit, 0..4)).prop_map(|(sample, edits)| {
        let mut text: Vec<_> = sample.chars().collect();
        for (place, length, piece, times) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + length), piece.repeat(times).chars());
        }
        text.into_iter().collect()
    })
}

/// Which value of a document to replace, and which of the values that suit it to put there.
type Swap = (Index, Index);

fn swaps(max: usize) -> impl Strategy<Value = Vec<Swap>> {
    prop::collection::vec(any::<Swap>(), 1..=max)
}

fn swapped(mut document: Value, swaps: &[Swap]) -> Value {
    for (place, choice) in swaps {
        let mut pointers = Vec::new();
        gather(&document, String::new(), &mut pointers);
        if let Some(value) = document.pointer_mut(place.get::<String>(&pointers)) {
            *value = choice.get(&extremes(value)).clone();
        }
    }
    document
}

fn gather(value: &Value, pointer: String, all: &mut Vec<String>) {
    let mut descend = |key: String, value| gather(value, format!("{pointer}/{}", key.replace('/', "~1")), all);
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| descend(key.clone(), value)),
        Value::Array(items) => items.iter().enumerate().for_each(|(at, value)| descend(at.to_string(), value)),
        _ => {}
    }
    all.push(pointer);
}

/// Mostly of the value's own type, since others are refused before they reach a decision.
fn extremes(value: &Value) -> Vec<Value> {
    let texts = |all: &[&str]| all.iter().map(|text| json!(text)).collect();
    let mut all: Vec<Value> = match value {
        Value::Number(_) => [0, -1, i32::MAX.into(), i32::MIN.into(), i64::MAX, i64::MIN].map(Value::from).into(),
        Value::Bool(is_true) => vec![json!(!is_true)],
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => {
            texts(&["9999-12-30T22:00:00Z", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "-009999-01-03T00:00:00Z"])
        }
        Value::String(text) if text.starts_with('{') => {
            let times = ["9999-12-30", "-009999-01-03"].map(|day| text.replace("2027-01-15", day));
            let numbers = [":4294967295", ":18446744073709551615", ":0"].map(|number| text.replace(":2", number));
            times.into_iter().chain(numbers).map(Value::from).collect()
        }
        Value::String(text) if joiner_core::duration::parse(text).is_ok() => {
            texts(&["0s", "-1s", "2562047h", "-2562047h", "1ns", "Never", "9223372036854775807"])
        }
        Value::String(text) if text.starts_with(|first: char| first.is_ascii_digit()) => {
            texts(&["0", "-1", "1n", "8Ei", "-8Ei", "9223372036854775807", "2147483647", "1e308", "NaN", "100%", ""])
        }
        Value::String(text) => texts(&["", " ", "\u{1f600}", "NotIn", "Gt", "DoesNotExist", "False", &text.repeat(99)]),
        Value::Array(items) => vec![json!([]), json!([items.clone(), items.clone()].concat())],
        _ => vec![json!({})],
    };
    all.push(Value::Null);
    all
}
