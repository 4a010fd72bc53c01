//! Trying again, for code that blocks.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use backon::BlockingRetryable;

/// Between two looks at something that has been awaited since then. It is short at first, so that little time is lost.
pub fn pause(since: Instant) -> Duration {
    (since.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(250))
}

pub fn pauses(time_limit: Duration) -> impl backon::Backoff {
    let began = Instant::now();
    std::iter::from_fn(move || (began.elapsed() < time_limit).then(|| pause(began)))
}

pub fn retry<T>(time_limit: Duration, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    attempt.retry(pauses(time_limit)).sleep(sleep).call()
}
