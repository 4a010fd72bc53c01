use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, anyhow};

/// Works on several machines at once, and keeps their order.
pub fn in_parallel<T: Send, R: Send>(items: Vec<T>, task: impl Fn(T) -> R + Sync) -> Vec<R> {
    /// By default, a jump host's sshd starts to drop logins when ten are under way.
    const AT_ONCE: usize = 8;
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || queue.lock().expect("taking an item cannot panic").next();
    let results: BTreeMap<usize, R> = std::thread::scope(|scope| {
        let work = || std::iter::from_fn(next).map(|(index, item)| (index, task(item))).collect::<Vec<_>>();
        let threads: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a task has panicked")).collect()
    });
    results.into_values().collect()
}

/// Lets every task end, and reports all that failed.
pub fn each_in_parallel<T: Send>(
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let outcomes = in_parallel(items.into_iter().collect(), task);
    let failures = Vec::from_iter(outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\n"))) }
}
