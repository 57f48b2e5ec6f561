//! From text to untyped documents.

use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;

use super::MAX_NESTING;

/// What a document's aliases may add to the keys and values that it spells out.
const MAX_ALIASED_VALUES: usize = 1_000_000;
const ADVICE_TO_PROGRAMMERS: &str = ", set DuplicateKeyPolicy in Options if acceptable";

/// The documents that are not empty, and a warning if they may not be what their author meant.
pub(super) fn parse(text: &str) -> Result<(Vec<Value>, Option<String>), String> {
    // Concatenated files may each begin with a byte-order mark.
    let text = text.trim_start_matches('\u{feff}');
    let rejoined = text.contains("\n\u{feff}").then(|| text.replace("\n\u{feff}", "\n"));
    let text = rejoined.as_deref().unwrap_or(text);
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml(text);
    }
    match serde_json::Deserializer::from_str(text).into_iter().collect() {
        Ok(documents) => Ok((documents, None)),
        // YAML's flow style opens as JSON does.
        Err(error) => yaml(text).map_err(|_| explained("JSON", &error.to_string(), text)),
    }
}

fn yaml(text: &str) -> Result<(Vec<Value>, Option<String>), String> {
    let read = |policy| {
        let documents = serde_saphyr::from_multiple_with_options::<Value>(text, options(text.len(), policy));
        documents.map_err(|error| error.to_string())
    };
    let invalid = |problem: String| explained("YAML", &problem, text);
    match read(DuplicateKeyPolicy::Error) {
        Ok(documents) => Ok((documents, None)),
        Err(problem) if exceeded_limit(&problem).is_some() => Err(invalid(problem)),
        // Charts repeat keys and kubectl lets them, but a forgotten `---` looks the same and loses an object.
        Err(repeated) => {
            let documents = read(DuplicateKeyPolicy::LastWins).map_err(invalid)?;
            let repeated = repeated.replace(ADVICE_TO_PROGRAMMERS, "");
            Ok((documents, Some(format!("{repeated}; the later value counts. Is a `---` missing?"))))
        }
    }
}

/// Recognised by its message, since the libraries wrap such an error in others.
fn exceeded_limit(problem: &str) -> Option<String> {
    let has = |words: &[&str]| words.iter().any(|it| problem.contains(it));
    let place = problem.rfind(" at line ").map_or("", |at| problem[at..].trim_end_matches(')'));
    match () {
        () if has(&["budget breached: Depth", "recursion limit"]) => {
            Some(format!("it nests deeper than {MAX_NESTING} levels{place}"))
        }
        () if has(&["budget breached", "alias replay"]) => Some(format!("it has aliases that expand too far{place}")),
        () => None,
    }
}

/// A parser's error, in a user's words.
pub fn explained(format: &str, problem: &str, text: &str) -> String {
    if let Some(limit) = exceeded_limit(problem) {
        return limit;
    }
    // These characters come with text copied from a web page, and the parser's own error would not point to them.
    let stray = text.lines().zip(1..).find_map(|(line, number)| match line {
        _ if line.starts_with("```") => Some(format!("; line {number} is a Markdown fence")),
        _ if line.contains('\u{a0}') => Some(format!("; line {number} has a no-break space")),
        _ if line.trim_start().starts_with("//") => Some(format!("; line {number} is a // comment")),
        _ => None,
    });
    format!("invalid {format}: {}{}", problem.replace(ADVICE_TO_PROGRAMMERS, ""), stray.unwrap_or_default())
}

/// The library's limits suit small files. Here they grow with the text, so that a small one's aliases cannot go far.
fn options(bytes: usize, duplicate_keys: DuplicateKeyPolicy) -> serde_saphyr::Options {
    let max = MAX_ALIASED_VALUES + bytes;
    let mut options = serde_saphyr::options! {
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING,
            max_events: 2 * max,
            max_nodes: max,
            max_documents: max,
            max_aliases: max,
            max_anchors: max,
            max_merge_keys: max,
            max_total_scalar_bytes: (64 << 20) + bytes,
            max_reader_input_bytes: None,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = max;
    options
}

/// For a caller that limits the size of each object itself.
pub fn options_for_stream() -> serde_saphyr::Options {
    let mut options = options(usize::MAX / 4, DuplicateKeyPolicy::Error);
    options.alias_limits.max_total_replayed_events = 4 * MAX_ALIASED_VALUES;
    options
}
