//! The crates that find credentials are asynchronous, and drivers are not.

use std::sync::LazyLock;
use std::{panic, thread};

use tokio::runtime::{Builder, Runtime};

/// Runs on a thread of its own, because the caller's may already be inside a runtime.
pub fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("the system refused a thread")
    });
    thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join()).unwrap_or_else(|it| panic::resume_unwind(it))
}
