//! A thread for each of the other systems that work waits for.

use std::thread::ScopedJoinHandle;
use std::time::Duration;

use super::Shift;
use crate::Result;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Gives each of `wanted` a thread of its own, so that a slow one holds up no other, and adds up
/// what they did. One that has ended is started again if it is still wanted.
pub(crate) fn each_on_a_thread<K: Clone + PartialEq + Send>(
    shift: Shift<'_>,
    wanted: impl Fn() -> Result<Vec<K>>,
    work: impl Fn(K) -> Result<u64> + Sync,
) -> Result<u64> {
    std::thread::scope(|threads| {
        let (mut running, work) = (Vec::<(K, ScopedJoinHandle<'_, Result<u64>>)>::new(), &work);
        let joined = |(_, thread): (K, ScopedJoinHandle<'_, _>)| {
            thread.join().expect("the work does not panic")
        };
        while !shift.is_over() {
            let ended = running.extract_if(.., |(_, thread)| thread.is_finished()).map(joined);
            let failures: Vec<_> = ended.filter_map(Result::err).collect();
            let wanted = match wanted() {
                Err(error) if shift.is_once() => return Err(error),
                wanted => wanted,
            };
            for error in failures.iter().chain(wanted.as_ref().err()) {
                tracing::warn!(%error, "background work failed");
                shift.rest(LOOK_EVERY * 4);
            }
            for key in wanted.unwrap_or_default() {
                if running.iter().all(|(other, _)| *other != key) {
                    running.push((key.clone(), threads.spawn(move || work(key))));
                }
            }
            if shift.is_once() {
                break;
            }
            shift.rest(LOOK_EVERY);
        }
        running.into_iter().map(joined).sum()
    })
}
