//! Puts kubeplumb on a host, has it prepare the host, and has it undo that.

use anyhow::Result;
use kubeplumb_protocol::paths::{OWNER, PROGRAM};
use kubeplumb_protocol::request::Prepare;
use kubeplumb_spec::{Group, Plugin, Spec};

use crate::{Host, Progress, Streams};

/// Takes a bare host to where it can join.
pub fn prepare(host: &Host, mark: &str, (spec, group): (&Spec, &Group), progress: Progress) -> Result<()> {
    progress("copying kubeplumb");
    claim(host, mark)?;
    host.call_with(&preparation(spec, group), Streams { progress: Some(progress), ..Streams::default() })
}

/// The mark comes first, so that a run that is cut short leaves a host that is known to be this cluster's.
pub fn claim(host: &Host, mark: &str) -> Result<()> {
    host.output(&["sh", "-c", r#"set -e; mkdir -p "${0%/*}"; echo "$1" >"$0"; sync "$0""#, OWNER, mark])?;
    let (program, is_there) = host.program()?;
    if is_there { Ok(()) } else { host.send(&program, PROGRAM) }
}

pub fn preparation(spec: &Spec, group: &Group) -> Prepare {
    let proxy = spec.proxy.iter().flat_map(|proxy| {
        let direct = Some(proxy.no_proxy.join(","));
        [("http_proxy", proxy.http.clone()), ("https_proxy", proxy.https.clone()), ("no_proxy", direct)]
    });
    Prepare {
        proxy_variables: proxy.filter_map(|(name, value)| Some((name.into(), value?))).collect(),
        data_volume: group.data_volume.clone(),
        data_gib: group.order.data_gib,
        data_folders: group.data_folders.clone(),
        flannel: spec.network.plugin == Plugin::Flannel,
    }
}

/// Does nothing to a host that has another mark, or none.
pub fn reset(host: &Host, mark: &str) -> Result<()> {
    let script = r#"[ "$(cat "$1" 2>&1)" = "$2" ] || exit 0; [ ! -e "$3" ] || exec "$3" node reset; rm "$1""#;
    host.output(&["sh", "-c", script, "sh", OWNER, mark, PROGRAM]).map(drop)
}
