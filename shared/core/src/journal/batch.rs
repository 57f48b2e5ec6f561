//! The entries that have yet to be written, in batches that CloudWatch Logs accepts.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::Entry;

/// With the two limits below, an entry stays under the 256 KB that a log event may have in every region.
const MAX_PODS: usize = 250;
const MAX_TEXTS: usize = 20;
const MAX_TEXT_BYTES: usize = 1500;
/// `PutLogEvents` counts 26 bytes for each event besides its message.
const BYTES_PER_EVENT: usize = 26;
const MAX_BATCH_BYTES: usize = 1 << 20;
const MAX_BATCH_EVENTS: usize = 10_000;
/// A batch may span 24 hours.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(23);
const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// One log event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub time: Timestamp,
    pub text: String,
}

impl Line {
    fn size(&self) -> usize {
        self.text.len() + BYTES_PER_EVENT
    }
}

#[derive(Debug, Default)]
pub struct Backlog {
    lines: VecDeque<Line>,
    bytes: usize,
    dropped: usize,
}

impl Backlog {
    /// An entry with many pods becomes several that differ only in their pods.
    pub fn push(&mut self, mut entry: Entry) {
        entry.rejected.truncate(MAX_TEXTS);
        for text in entry.rejected.iter_mut().chain([&mut entry.message]) {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        }
        let mut pods = std::mem::take(&mut entry.pods).into_iter().peekable();
        loop {
            entry.pods = pods.by_ref().take(MAX_PODS).collect();
            let line = Line { time: entry.time, text: serde_json::to_string(&entry).unwrap_or_default() };
            self.bytes += line.size();
            self.lines.push_back(line);
            if pods.peek().is_none() {
                break;
            }
        }
        while self.bytes > MAX_BACKLOG_BYTES {
            self.remove(1);
            self.dropped += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The oldest lines, in order. They stay until [`Self::remove`] takes them.
    pub fn next_batch(&mut self, now: Timestamp) -> Vec<Line> {
        self.lines.make_contiguous().sort_by_key(|line| line.time);
        let expired = self.lines.partition_point(|line| now.duration_since(line.time) > MAX_AGE);
        self.remove(expired);
        self.dropped += expired;
        let mut bytes = 0;
        let fits = |line: &&Line| {
            bytes += line.size();
            bytes <= MAX_BATCH_BYTES
        };
        self.lines.iter().take(MAX_BATCH_EVENTS).take_while(fits).cloned().collect()
    }

    pub fn remove(&mut self, count: usize) {
        self.bytes -= self.lines.drain(..count.min(self.lines.len())).map(|line| line.size()).sum::<usize>();
    }

    /// How many lines were lost for their age or for lack of room, since the last call.
    pub fn take_dropped(&mut self) -> usize {
        std::mem::take(&mut self.dropped)
    }
}
