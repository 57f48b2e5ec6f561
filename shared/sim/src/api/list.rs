//! Lists, of the present or of a version in the recent past.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::selector::Selector;
use super::{ApiServer, Kind, Object, Refusal};
use crate::clock;

#[derive(Default)]
pub(super) struct ListOptions<'a> {
    pub selector: Selector,
    pub metadata_only: bool,
    pub limit: Option<usize>,
    pub continue_token: Option<&'a str>,
    /// With one, the answer may be as old as that version. Without, it is consistent.
    pub not_older_than: Option<u64>,
    /// How far the watch cache is behind.
    pub cache_lag: Duration,
}

impl ApiServer {
    pub(super) fn list(&self, kind: Kind, options: &ListOptions) -> Result<String, Refusal> {
        let (version, after) = self.position(kind, options)?;
        let past = self.objects_at(kind, version)?;
        let candidates: Box<dyn Iterator<Item = &Object>> = match (&past, options.selector.node()) {
            (Cow::Borrowed(_), Some(node)) => Box::new(self.pods_on(node)),
            _ => Box::new(past.values()),
        };
        let mut selected = candidates.filter(|it| it.key() > after && options.selector.matches(it)).peekable();
        let page: Vec<_> = selected.by_ref().take(options.limit.unwrap_or(usize::MAX)).collect();

        let mut metadata = json!({"resourceVersion": version.to_string()});
        if let (Some(last), Some(_)) = (page.last(), selected.peek()) {
            metadata["continue"] = format!("{version}:{}", last.key()).into();
            if options.selector.is_empty() {
                metadata["remainingItemCount"] = selected.count().into();
            }
        }
        let items = Vec::from_iter(page.iter().map(|it| it.serialized(options.metadata_only))).join(",");
        let (api_version, kind) = (kind.api_version(), kind.name());
        Ok(format!(r#"{{"apiVersion":"{api_version}","kind":"{kind}List","metadata":{metadata},"items":[{items}]}}"#))
    }

    /// The version to list, and the key that the last page ended with.
    fn position<'a>(&self, kind: Kind, options: &ListOptions<'a>) -> Result<(u64, &'a str), Refusal> {
        if let Some(token) = options.continue_token {
            let position = token.split_once(':').and_then(|(version, key)| Some((version.parse().ok()?, key)));
            return position.ok_or_else(|| Refusal::new(400, "continue key is not valid"));
        }
        let Some(oldest) = options.not_older_than else { return Ok((self.version, "")) };
        if oldest > self.version {
            return Err(Refusal::new(504, "Too large resource version"));
        }
        let cached_until = clock::now().saturating_sub(options.cache_lag);
        let unseen = self.table(kind).history.iter().rev().take_while(|change| change.time > cached_until).last();
        Ok((unseen.map_or(self.version, |change| change.object.version() - 1).max(oldest), ""))
    }

    fn objects_at(&self, kind: Kind, version: u64) -> Result<Cow<'_, BTreeMap<String, Object>>, Refusal> {
        let table = self.table(kind);
        if version < table.compacted {
            return Err(Refusal::new(410, "The provided continue parameter is too old"));
        }
        let mut objects = Cow::Borrowed(&table.objects);
        for change in table.history.iter().rev().take_while(|change| change.object.version() > version) {
            match &change.before {
                Some(before) => objects.to_mut().insert(before.key().to_owned(), before.clone()),
                None => objects.to_mut().remove(change.object.key()),
            };
        }
        Ok(objects)
    }
}
