use anyhow::Result;
use kubeplumb_bundle::Reader;
use kubeplumb_bundle::compare::{equivalent, is_zero};
use kubeplumb_bundle::containerd::{CRI, get, moved};
use kubeplumb_bundle::paths::{CONTAINERD_CONFIG, CONTAINERD_HOSTS};
use serde_json::Value;

use super::Seen;
use crate::live::Live;

pub fn key(live: &mut Live, declared: &Value, path: &[String]) -> Result<Seen> {
    let running = live.process(&Reader::Containerd)?;
    let seen = |observed: Value, evidence| Ok(Seen { holds: equivalent(declared, &observed), observed, evidence });
    // containerd ignores a key that it does not know, a misspelt one included.
    let parsed = parsed(live, &path.iter().map(String::as_str).collect::<Vec<_>>())?;
    if parsed.is_null() {
        return seen(parsed, format!("containerd does not take this key from {CONTAINERD_CONFIG}; check its spelling"));
    }
    if let [plugins, cri, inner @ ..] = path
        && (plugins.as_str(), cri.as_str()) == ("plugins", CRI)
        && let Some(reported) = inner.iter().try_fold(live.cri_config()?, |value, key| json_twin(value, key))
        && !reported.is_array()
        && (*reported != "" || parsed == "")
    {
        return seen(reported.clone(), format!("reported by containerd's CRI (pid {})", running.pid));
    }
    if !running.started_after_change_to(CONTAINERD_CONFIG)? {
        return seen("not loaded".into(), format!("containerd started before {CONTAINERD_CONFIG} was last written"));
    }
    seen(parsed, format!("loaded: {CONTAINERD_CONFIG} is unchanged since containerd (pid {}) started", running.pid))
}

/// containerd 2 converts the file to its own version, whatever version it has on disk.
fn parsed(live: &mut Live, path: &[&str]) -> Result<Value> {
    let config = live.containerd_config()?;
    let at = |path| get(config, &moved(path, config["version"].as_u64().unwrap_or_default())).clone();
    Ok(match (path, at(path)) {
        (["plugins", CRI, "cni", "bin_dir"], folder) if is_zero(&folder) => {
            at(&["plugins", CRI, "cni", "bin_dirs"])[0].clone()
        }
        (_, value) => value,
    })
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
        folders = parsed(live, &["plugins", CRI, "registry", "config_path"])?;
    }
    if folders.as_str().and_then(|folders| folders.split(':').next()) != Some(CONTAINERD_HOSTS) {
        return Ok(Seen::exactly(declared, Value::Null, format!("containerd looks for mirrors in {folders}")));
    }
    Ok(Seen::exactly(declared, declared.clone(), format!("loaded: containerd reads {path} at each pull")))
}
