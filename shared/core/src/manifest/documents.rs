//! From text to untyped documents.

use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;

use super::{MAX_FILE_MIB, MAX_NESTING};

/// The documents that hold anything, and a warning if they may not be what their author meant.
pub(super) fn parse(text: &str) -> Result<(Vec<Value>, Option<String>), String> {
    if text.len() > MAX_FILE_MIB << 20 {
        return Err(format!("the file is larger than {MAX_FILE_MIB} MiB"));
    }
    // Joined files each bring their own mark.
    let text = text.trim_start_matches('\u{feff}');
    let rejoined = text.contains("\n\u{feff}").then(|| text.replace("\n\u{feff}", "\n"));
    let text = rejoined.as_deref().unwrap_or(text);
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml(text);
    }
    match serde_json::Deserializer::from_str(text).into_iter().collect() {
        Ok(documents) => Ok((documents, None)),
        // YAML's flow style opens as JSON does.
        Err(error) => yaml(text).map_err(|_| format!("invalid JSON: {error}")),
    }
}

fn yaml(text: &str) -> Result<(Vec<Value>, Option<String>), String> {
    let read = |policy| {
        serde_saphyr::from_multiple_with_options::<Value>(text, options(text, policy)).map_err(|error| match error {
            serde_saphyr::Error::Budget { .. } => {
                format!("it nests deeper than {MAX_NESTING} levels, or its aliases expand too far: {error}")
            }
            _ => error.to_string().replace(", set DuplicateKeyPolicy in Options if acceptable", ""),
        })
    };
    read(DuplicateKeyPolicy::Error).map(|documents| (documents, None)).or_else(|repeated| {
        // Charts repeat keys and kubectl lets them, but a forgotten `---` looks the same and loses an object.
        let documents = read(DuplicateKeyPolicy::LastWins).map_err(|problem| format!("invalid YAML: {problem}"))?;
        Ok((documents, Some(format!("{repeated}; the later value counts. Is a `---` missing?"))))
    })
}

/// The library's limits suit small files. Here they grow with the text, so that only aliases can pass them.
fn options(text: &str, duplicate_keys: DuplicateKeyPolicy) -> serde_saphyr::Options {
    let most = 1_000_000 + text.len();
    let mut options = serde_saphyr::options! {
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING,
            max_events: 2 * most,
            max_nodes: most,
            max_documents: most,
            max_aliases: most,
            max_anchors: most,
            max_merge_keys: most,
            max_total_scalar_bytes: (64 << 20) + text.len(),
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = most;
    options
}
