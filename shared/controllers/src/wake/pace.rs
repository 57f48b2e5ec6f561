//! Spaces out the wake-ups that the watcher sends to one function.

use std::time::Duration;

const SHORTEST_GAP: Duration = Duration::from_millis(500);
const LONGEST_GAP: Duration = Duration::from_secs(4);

/// The pause after each wake-up of one function. The first change after a quiet spell is passed on at once; while
/// changes keep coming, the pauses grow and one wake-up stands for many.
#[derive(Debug, Default)]
pub struct Pace {
    gap: Duration,
}

impl Pace {
    /// The pause to keep after a wake-up that followed `quiet` without any change, beyond the last pause.
    pub fn pause_after(&mut self, quiet: Duration) -> Duration {
        self.gap =
            if quiet >= SHORTEST_GAP { SHORTEST_GAP } else { (self.gap * 3 / 2).clamp(SHORTEST_GAP, LONGEST_GAP) };
        self.gap
    }
}
