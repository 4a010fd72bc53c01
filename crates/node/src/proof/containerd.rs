use anyhow::Result;
use kubeplumb_bundle::Reader;
use kubeplumb_bundle::compare::equivalent;
use kubeplumb_bundle::paths::{CONTAINERD_CONFIG, CONTAINERD_HOSTS};
use serde_json::Value;

use super::Seen;
use crate::live::Live;

pub fn key(live: &mut Live, declared: &Value, path: &[String]) -> Result<Seen> {
    let running = live.process(&Reader::Containerd)?;
    let seen = |observed: Value, evidence| Ok(Seen { holds: equivalent(declared, &observed), observed, evidence });
    // containerd ignores a key that it does not know, a misspelt one included.
    let parsed = path.iter().fold(live.containerd_config()?, |value, key| &value[key]).clone();
    if parsed.is_null() {
        return seen(parsed, format!("containerd does not take this key from {CONTAINERD_CONFIG}; check its spelling"));
    }
    if let [plugins, cri, inner @ ..] = path
        && (plugins.as_str(), cri.as_str()) == ("plugins", "io.containerd.grpc.v1.cri")
        && let Some(reported) = inner.iter().try_fold(live.cri_config()?, |value, key| json_twin(value, key))
        && !reported.is_array()
    {
        return seen(reported.clone(), format!("reported by containerd's CRI (pid {})", running.pid));
    }
    if !running.started_after_change_to(CONTAINERD_CONFIG)? {
        return seen("not loaded".into(), format!("containerd started before {CONTAINERD_CONFIG} was last written"));
    }
    seen(parsed, format!("loaded: {CONTAINERD_CONFIG} is unchanged since containerd (pid {}) started", running.pid))
}

/// The CRI reports `max_concurrent_downloads` as `maxConcurrentDownloads`.
fn json_twin<'a>(table: &'a Value, key: &str) -> Option<&'a Value> {
    let twin = || table.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key.replace('_', "")));
    table.get(key).or_else(|| Some(twin()?.1))
}

/// For a `hosts.toml` that is on disk as it was written.
pub fn mirror(live: &mut Live, declared: &Value, path: &str) -> Result<Seen> {
    let folder = &live.cri_config()?["registry"]["configPath"];
    if *folder != CONTAINERD_HOSTS {
        return Ok(Seen::exactly(declared, Value::Null, format!("containerd looks for mirrors in {folder}")));
    }
    let evidence = format!("loaded: containerd reports that it reads {path} at each pull");
    Ok(Seen::exactly(declared, declared.clone(), evidence))
}
