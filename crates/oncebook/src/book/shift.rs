//! How long background work goes on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shift<'a> {
    /// Until nothing is due.
    Once,
    /// Until this is set.
    Until(&'a AtomicBool),
}

impl Shift<'_> {
    pub fn is_once(self) -> bool {
        matches!(self, Self::Once)
    }

    pub fn is_over(self) -> bool {
        matches!(self, Self::Until(stop) if stop.load(Ordering::Relaxed))
    }

    /// Sleeps, but not beyond its end.
    pub fn rest(self, time: Duration) {
        let until = Instant::now() + time;
        while !self.is_over() && Instant::now() < until {
            std::thread::sleep(TICK.min(until.saturating_duration_since(Instant::now())));
        }
    }
}
