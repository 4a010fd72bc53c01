use std::collections::BTreeMap;
use std::sync::Mutex;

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
