//! kube-proxy's configuration, as its /configz gives it.

use anyhow::Result;
use kubeplumb_protocol::compare::{equivalent, is_zero};
use serde_json::Value;

use super::Seen;
use crate::live::Live;

pub fn field(live: &mut Live, declared: &Value, path: &[String]) -> Result<Seen> {
    let observed = look_up(live.kube_proxy_config()?, &Vec::from_iter(path.iter().map(String::as_str))).clone();
    let holds = equivalent(declared, &observed) || observed.is_null() && is_zero(declared);
    Ok(Seen { observed, holds, evidence: "reported by kube-proxy's /configz".into() })
}

/// It may answer in its internal form, which has Go's field names and keeps some fields elsewhere.
fn look_up<'a>(config: &'a Value, path: &[&str]) -> &'a Value {
    let moved: &[&str] = match path {
        ["conntrack" | "oomScoreAdj", ..] => &[&["linux"], path].concat(),
        [_, "masqueradeAll"] => &["linux", "masqueradeAll"],
        [_, "syncPeriod" | "minSyncPeriod"] => &path[1..],
        _ => path,
    };
    let step =
        |value: &'a Value, key: &&str| Some(value.as_object()?.iter().find(|it| it.0.eq_ignore_ascii_case(key))?.1);
    [path, moved].into_iter().find_map(|path| path.iter().try_fold(config, step)).unwrap_or(&Value::Null)
}
