//! Kubernetes' rules for label keys and values.

const MAX_NAME: usize = 63;
const MAX_PREFIX: usize = 253;

/// A label or taint key: a name, optionally after a DNS subdomain and a slash.
pub(crate) fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

pub(crate) fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= MAX_NAME && is_word(value, |c| c.is_ascii_alphanumeric(), "-_."))
}

pub fn is_subdomain(text: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= MAX_PREFIX && text.split('.').all(|part| is_word(part, is_letter, "-"))
}

/// Letters at both ends, and letters or `joiners` between.
fn is_word(text: &str, is_letter: fn(char) -> bool, joiners: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || joiners.contains(c))
}

/// Whether the text is safe as a name in a URL or a field selector.
pub(crate) fn is_object_name(text: &str) -> bool {
    text.len() <= 253
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
}
