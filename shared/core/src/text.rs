//! Text for messages.

use std::fmt::Display;

use itertools::Itertools;

const MAX_NAMES: usize = 5;

/// The first few names, and how many more there are. `None` if there are none.
pub fn first_few(names: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let mut names = names.into_iter().fuse().peekable();
    names.peek()?;
    let first = names.by_ref().take(MAX_NAMES).join(", ");
    let more = names.count();
    Some(if more == 0 { first } else { format!("{first} and {more} more") })
}

/// The known name that a mistyped one most likely stands for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.trim().to_lowercase();
    known.into_iter().min_by_key(|name| strsim::damerau_levenshtein(&typed, &name.to_lowercase()))
}

/// Reads `50%` as a half.
pub fn percentage(text: &str) -> Option<f64> {
    let percent: f64 = text.trim().strip_suffix('%')?.trim().parse().ok()?;
    (percent.is_finite() && percent >= 0.0).then_some(percent / 100.0)
}

/// Reads YAML or JSON that a user wrote into an annotation or a ConfigMap. The error fits on one line.
pub fn from_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_str_with_options(text.trim_start_matches('\u{feff}'), options).map_err(|error| error.to_string())
}
