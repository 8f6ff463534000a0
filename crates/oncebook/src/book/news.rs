//! Tells those who wait that the feed has grown.
//!
//! A commit of this process wakes them at once. Another's is found by looking, since a pooler does
//! not pass notifications on.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use event_listener::{Event, Listener};
use oncebook_store::Transaction;
use parking_lot::Mutex;

use super::Engine;
use crate::Result;

pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct News {
    head: AtomicI64,
    grown: Event,
    looked_at: Mutex<Option<Instant>>,
}

impl News {
    pub fn announce(&self, head: i64) {
        if self.head.fetch_max(head, Ordering::SeqCst) < head {
            self.grown.notify(usize::MAX);
        }
    }

    fn is_beyond(&self, position: i64) -> bool {
        self.head.load(Ordering::SeqCst) > position
    }
}

impl Engine {
    /// Whether the feed has gone beyond `position` before `patience` ran out.
    pub(crate) fn wait_beyond(&self, position: i64, patience: Duration) -> Result<bool> {
        let give_up_at = Instant::now() + patience;
        loop {
            let listener = self.news.grown.listen();
            if self.news.is_beyond(position) || Instant::now() >= give_up_at {
                return Ok(self.news.is_beyond(position));
            }
            if listener.wait_timeout(LOOK_EVERY).is_none() {
                self.look_at_head()?;
            }
        }
    }

    /// Sees another process's commit only while some thread calls [`Engine::look_for_waiters`].
    pub(crate) async fn grown_beyond(&self, position: i64) {
        loop {
            let listener = self.news.grown.listen();
            if self.news.is_beyond(position) {
                return;
            }
            listener.await;
        }
    }

    pub(crate) fn look_for_waiters(&self) -> Result<()> {
        if self.news.grown.total_listeners() > 0 { self.look_at_head() } else { Ok(()) }
    }

    /// However many wait, the store is asked only so often.
    fn look_at_head(&self) -> Result<()> {
        let Some(mut looked_at) = self.news.looked_at.try_lock() else { return Ok(()) };
        if looked_at.is_none_or(|then| then.elapsed() >= LOOK_EVERY / 2) {
            *looked_at = Some(Instant::now());
            self.news.announce(self.read(head_position)?);
        }
        Ok(())
    }
}

pub(crate) fn head_position(sql: &mut Transaction<'_>) -> Result<i64> {
    Ok(sql.number("SELECT position FROM head", &[])?.unwrap_or(0))
}
