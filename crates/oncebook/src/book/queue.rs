//! Group commit: one thread takes every request that is waiting and commits them together.
//!
//! It never sleeps to fill a batch, so a lone caller waits for one commit and no longer.

use std::future::IntoFuture;
use std::pin::Pin;
use std::sync::mpsc::TrySendError;

use oncebook_core::refusal::Code;
use oncebook_store::Error as StoreError;

use super::Worker;
use crate::{Error, Result};

const MAX_WAITING: usize = 8192;
const MAX_PER_COMMIT: usize = 2048;

#[derive(Debug)]
pub(crate) struct Queue<Q, A>(Worker<(Q, oneshot::Sender<Result<A>>)>);

/// An answer that is on its way. Wait for it, or `.await` it. Dropping it cancels nothing.
#[derive(Debug)]
#[must_use]
pub struct Pending<A>(oneshot::Receiver<Result<A>>);

impl<Q: Send + 'static, A: Send + 'static> Queue<Q, A> {
    /// `commit` gives one answer for each request, in order.
    pub fn start(name: &str, commit: impl Fn(&[Q]) -> Result<Vec<A>> + Send + 'static) -> Self {
        Self(Worker::start(name, MAX_WAITING, move |receiver| {
            for first in &receiver {
                let waiting =
                    std::iter::once(first).chain(receiver.try_iter()).take(MAX_PER_COMMIT);
                let (requests, callers): (Vec<Q>, Vec<oneshot::Sender<_>>) = waiting.unzip();
                let answers: Vec<Result<A>> = match commit(&requests) {
                    Ok(answers) => answers.into_iter().map(Ok).collect(),
                    Err(error) => callers.iter().map(|_| Err(error.clone())).collect(),
                };
                for (caller, answer) in callers.into_iter().zip(answers) {
                    // A caller that has left will ask again under its key.
                    let _ = caller.send(answer);
                }
            }
        }))
    }

    /// Refuses at once if the queue is full.
    pub fn try_submit(&self, request: Q) -> Pending<A> {
        let (caller, answer) = oneshot::channel();
        if let Err(TrySendError::Full(_)) = self.0.inbox.try_send((request, caller)) {
            return Pending::ready(Err(Code::Busy
                .because(format!("{MAX_WAITING} requests are waiting; try again shortly"))
                .into()));
        }
        Pending(answer)
    }

    /// Waits only while the queue is full.
    pub fn submit(&self, request: Q) -> Pending<A> {
        let (caller, answer) = oneshot::channel();
        // If the thread is gone, the dropped caller tells whoever waits.
        let _ = self.0.inbox.send((request, caller));
        Pending(answer)
    }
}

impl<A> Pending<A> {
    pub(crate) fn ready(answer: Result<A>) -> Self {
        let (caller, receiver) = oneshot::channel();
        let _ = caller.send(answer);
        Self(receiver)
    }

    pub fn wait(self) -> Result<A> {
        self.0.recv().unwrap_or_else(|_| Err(writer_stopped()))
    }
}

impl<A: Send + 'static> IntoFuture for Pending<A> {
    type Output = Result<A>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<A>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.0.await.unwrap_or_else(|_| Err(writer_stopped())) })
    }
}

fn writer_stopped() -> Error {
    StoreError::OutcomeUnknown("the writer has stopped".into()).into()
}
