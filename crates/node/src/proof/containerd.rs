use anyhow::Result;
use kubeplumb_protocol::Reader;
use kubeplumb_protocol::compare::equivalent;
use kubeplumb_protocol::containerd::{CRI, REGISTRY_FOLDERS, misreads_folders, setting};
use kubeplumb_protocol::paths::{CONTAINERD_CONFIG, CONTAINERD_HOSTS};
use serde_json::Value;

use super::Seen;
use crate::live::Live;

pub fn key(live: &mut Live, declared: &Value, path: &[String]) -> Result<Seen> {
    let running = live.process(&Reader::Containerd)?;
    let seen = |observed: Value, evidence| Ok(Seen { holds: equivalent(declared, &observed), observed, evidence });
    // containerd ignores a key that it does not know, a misspelt one included.
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    let parsed = parsed(live, &path)?;
    if parsed.is_null() {
        return seen(parsed, format!("containerd does not take this key from {CONTAINERD_CONFIG}; check its spelling"));
    }
    if let Some(reported) = reported(live.cri_config()?, &path)
        && (*reported != "" || parsed == "")
    {
        return seen(reported.clone(), format!("reported by containerd's CRI (pid {})", running.pid));
    }
    if !running.started_after_change_to(CONTAINERD_CONFIG)? {
        return seen("not loaded".into(), format!("containerd started before {CONTAINERD_CONFIG} was last written"));
    }
    seen(parsed, format!("loaded: {CONTAINERD_CONFIG} is unchanged since containerd (pid {}) started", running.pid))
}

/// A key as the running containerd has it, as far as that can be told.
pub fn running(live: &mut Live, path: &[&str]) -> Result<Value> {
    match reported(live.cri_config()?, path).filter(|value| **value != "").cloned() {
        Some(value) => Ok(value),
        None => parsed(live, path),
    }
}

/// containerd 2 converts the file to its own version, whatever version it has on disk.
fn parsed(live: &mut Live, path: &[&str]) -> Result<Value> {
    Ok(setting(live.containerd_config()?, path).clone())
}

fn reported<'a>(cri_config: &'a Value, path: &[&str]) -> Option<&'a Value> {
    let inner = path.strip_prefix(&["plugins", CRI])?;
    inner.iter().try_fold(cri_config, |value, key| json_twin(value, key)).filter(|value| !value.is_array())
}

/// The CRI reports `max_concurrent_downloads` as `maxConcurrentDownloads`.
fn json_twin<'a>(table: &'a Value, key: &str) -> Option<&'a Value> {
    let twin = || table.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key.replace('_', "")));
    table.get(key).or_else(|| Some(twin()?.1))
}

/// For a `hosts.toml` that is on disk as it was written.
pub fn mirror(live: &mut Live, declared: &Value, path: &str) -> Result<Seen> {
    let mut folders = live.cri_config()?["registry"]["configPath"].clone();
    // containerd 2 no longer reports it.
    if folders.is_null() {
        if !live.process(&Reader::Containerd)?.started_after_change_to(CONTAINERD_CONFIG)? {
            let evidence = format!("containerd started before {CONTAINERD_CONFIG} was last written");
            return Ok(Seen::exactly(declared, "not loaded", evidence));
        }
        folders = parsed(live, &REGISTRY_FOLDERS)?;
        if misreads_folders(live.containerd_config()?) {
            let evidence = format!(
                "containerd takes the list {folders} for one folder; \
                 `apply --overwrite-drift` sets `use_local_image_pull`"
            );
            return Ok(Seen::exactly(declared, Value::Null, evidence));
        }
    }
    if folders.as_str().and_then(|folders| folders.split(':').next()) != Some(CONTAINERD_HOSTS) {
        return Ok(Seen::exactly(declared, Value::Null, format!("containerd looks for mirrors in {folders}")));
    }
    Ok(Seen::exactly(declared, declared.clone(), format!("loaded: containerd reads {path} at each pull")))
}
