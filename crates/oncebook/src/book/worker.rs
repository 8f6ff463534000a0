//! A background thread that is fed through a bounded channel.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

/// Dropping it lets the thread finish what is waiting, and waits for that.
#[derive(Debug)]
pub(crate) struct Worker<M> {
    // Fields drop in order: the channel closes before the thread is joined.
    pub inbox: SyncSender<M>,
    _thread: Joined,
}

#[derive(Debug)]
struct Joined(Option<JoinHandle<()>>);

impl<M: Send + 'static> Worker<M> {
    pub fn start(
        name: &str,
        capacity: usize,
        work: impl FnOnce(Receiver<M>) + Send + 'static,
    ) -> Self {
        let (inbox, messages) = sync_channel(capacity);
        let thread = std::thread::Builder::new().name(name.into()).spawn(|| work(messages));
        Self { inbox, _thread: Joined(Some(thread.expect("a thread can start"))) }
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        // A panic has been printed already, and whoever waited on the thread has been told.
        let _ = self.0.take().map(JoinHandle::join);
    }
}
