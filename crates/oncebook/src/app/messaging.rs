//! The inbox and the feed, for callers that come at the rate of entries or wait without a thread.

use std::sync::Arc;

use super::Book;
use crate::book::{Actor, Answer, Engine, Pending, Queue};
use crate::events::{self, Message, Receipt};

pub(super) type InboxQueue = Queue<(Actor, Message), Answer<Receipt>>;

pub(super) fn start_inbox(
    engine: Arc<Engine>,
    after_commit: impl Fn() + Send + 'static,
) -> InboxQueue {
    Queue::start("oncebook-inbox", move |messages| {
        engine.write(|commit| events::receive(commit, messages)).inspect(|_| after_commit())
    })
}

impl Book {
    /// Takes a message, once for its source and id. Acknowledge it only after the answer has come.
    /// Messages that wait together share one commit; with a full queue, it is refused as `busy`.
    pub fn receive(&self, actor: &Actor, message: Message) -> Pending<Answer<Receipt>> {
        self.inbox.try_submit((actor.clone(), message))
    }

    /// Ends when the feed has grown beyond a cursor. It sees what other processes write only while
    /// some thread is in [`Book::work`].
    pub async fn grown_beyond(&self, cursor: &str) {
        self.engine.grown_beyond(self.engine.settings.position_of(cursor)).await;
    }
}
