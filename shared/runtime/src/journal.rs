//! The entries that a process has yet to write, and those that it has written lately.

use jiff::Timestamp;
use joiner_core::journal::{Actor, Backlog, Entry, Kind, PodRef};

use crate::recent::RecentLines;

#[derive(Default)]
pub(crate) struct Journal {
    pub backlog: Backlog,
    recent: RecentLines,
    pub paused_until: Timestamp,
}

impl Journal {
    pub fn add(&mut self, mut entry: Entry, now: Timestamp) {
        if self.is_news(&mut entry, now) {
            self.backlog.push(entry);
        }
    }

    /// A cause that lasts is reported by every pass, and recorded once an hour.
    fn is_news(&mut self, entry: &mut Entry, now: Timestamp) -> bool {
        let lasts = matches!(entry.kind, Kind::Unschedulable | Kind::LaunchFailed | Kind::Blocked | Kind::Terminating);
        if !lasts && entry.actor != Actor::Observer {
            return true;
        }
        // Counts, times and prices change from one pass to the next, and make no new cause.
        let by_pool = if entry.kind == Kind::Unschedulable { entry.rejected.concat() } else { String::new() };
        let words = (by_pool + &entry.message).replace(|it: char| it.is_ascii_digit(), "");
        let cause = (entry.kind, &entry.node.node_claim, words);
        let mut is_due = |pod: Option<&PodRef>| {
            self.recent.is_due((&cause, pod.map(|it| (&it.namespace, &it.name, it.created))), now)
        };
        if entry.pods.is_empty() || entry.kind == Kind::Chosen {
            return is_due(None);
        }
        let new = Vec::from_iter(entry.pods.iter().filter(|pod| is_due(Some(pod))).cloned());
        let is_news = !new.is_empty();
        // A planned node is described with all of its pods.
        if entry.kind != Kind::Planned {
            entry.pods = new;
        }
        is_news
    }
}
