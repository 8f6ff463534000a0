//! Group commit for the commands that come at the rate of entries.

use std::any::Any;
use std::sync::Arc;

use super::{Actor, Answer, Call, Command, Commit, Engine, Queue, Turn};
use crate::Result;

/// A command that is quick, and changes nothing that a commit reads once at its start, such as the
/// clock. Those that wait together share a commit; see `Book::try_execute`.
pub trait Brief: Command<Reply: Send> + Send + 'static {}

type AnyAnswer = Box<dyn Any + Send>;
type Work = Box<dyn Fn(&Engine, &mut Commit<'_>) -> Result<AnyAnswer> + Send>;

pub(crate) struct BriefQueue(Queue<Work, AnyAnswer>);

impl BriefQueue {
    pub fn start(engine: Arc<Engine>, after_commit: impl Fn() + Send + 'static) -> Self {
        Self(Queue::start("oncebook-commands", move |waiting: &[Work]| {
            engine
                .write(|commit| waiting.iter().map(|work| work(&engine, commit)).collect())
                .inspect(|_| after_commit())
        }))
    }

    pub async fn answer<C: Brief>(&self, call: Call<'_>, command: C) -> Result<Answer<C::Reply>> {
        if let Err(refusal) = call.check(&command) {
            return Ok(Answer::fresh(Err(refusal)));
        }
        let (actor, key, dry_run): (Actor, _, _) =
            (call.actor.clone(), call.key.map(String::from), call.dry_run);
        let work: Work = Box::new(move |engine, commit| {
            let call = Call { actor: &actor, key: key.as_deref(), dry_run };
            Ok(Box::new(Turn::new(engine, call, &command).apply(commit, &command)?))
        });
        Ok(*self.0.try_submit(work).await?.downcast().expect("the work gave this very type"))
    }
}

impl std::fmt::Debug for BriefQueue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("BriefQueue")
    }
}
