//! Watches.

use std::time::Duration;

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use serde_json::json;

use super::selector::Selector;
use super::{ApiServer, Change, Kind, Refusal};
use crate::world;

pub(super) struct Watch {
    selector: Selector,
    lines: UnboundedSender<String>,
}

impl Watch {
    /// Returns whether the client is still there.
    pub fn send(&self, change: &Change) -> bool {
        if self.lines.is_closed() {
            return false;
        }
        let was_selected = change.before.as_ref().is_some_and(|it| self.selector.matches(it));
        let event = match (was_selected, change.after().is_some_and(|it| self.selector.matches(it))) {
            (false, false) => return true,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        self.lines.unbounded_send(line(event, change.object.serialized(false))).is_ok()
    }
}

fn line(event: &str, object: &str) -> String {
    format!("{{\"type\":\"{event}\",\"object\":{object}}}\n")
}

impl ApiServer {
    /// The lines of the answer: the changes after the version `from`, until the timeout.
    pub(super) fn watch(
        &mut self,
        kind: Kind,
        selector: Selector,
        from: u64,
        timeout: Duration,
        has_bookmarks: bool,
    ) -> UnboundedReceiver<String> {
        let (lines, answer) = mpsc::unbounded();
        let table = &mut self.tables[kind as usize];
        if from < table.compacted {
            _ = lines.unbounded_send(line("ERROR", &Refusal::new(410, "too old resource version").to_status()));
            return answer;
        }
        let watch = Watch { selector, lines: lines.clone() };
        let missed = table.history.partition_point(|change| change.object.version() <= from);
        table.history.range(missed..).for_each(|change| _ = watch.send(change));
        table.watches.retain(|watch| !watch.lines.is_closed());
        table.watches.push(watch);
        world::after(timeout, move |world| {
            if has_bookmarks {
                let metadata = json!({"resourceVersion": world.api.version.to_string()});
                let bookmark = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata});
                _ = lines.unbounded_send(line("BOOKMARK", &bookmark.to_string()));
            }
            lines.close_channel();
        });
        answer
    }

    /// As after a restart: every watch ends, and none can resume from before now.
    pub fn forget_history(&mut self) {
        for table in &mut self.tables {
            table.watches.drain(..).for_each(|watch| watch.lines.close_channel());
            table.history.clear();
            table.compacted = self.version;
        }
    }
}
