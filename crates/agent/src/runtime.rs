//! What the node's processes share for work with the API and containerd.

use anyhow::Result;
use kubeplumb_node::live::Live;
use kubeplumb_protocol::Identity;
use tokio::runtime::Runtime;

pub fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

pub fn without_api<T>(identity: Identity, work: impl FnOnce(&mut Live) -> Result<T>) -> Result<T> {
    let runtime = runtime()?;
    let (_sender, unread) = tokio::sync::watch::channel(None);
    work(&mut Live::new(identity, runtime.handle().clone(), unread))
}

pub fn log_once(last: &mut String, error: &anyhow::Error) {
    // kube's errors repeat their causes, and end with the API's answer as a debug value.
    let message = if error.is::<kube::Error>() || error.is::<kube::runtime::watcher::Error>() {
        error.to_string().split(" (Status {").take(1).collect()
    } else {
        format!("{error:#}")
    };
    if message != *last {
        tracing::warn!("{message}");
        *last = message;
    }
}
