//! Puts the programs on a host, has it prepare itself, and has it undo that.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::paths::{INSTALLED, OWNER, PROGRAM};
use kubeplumb_spec::{Group, Plugin, Spec};
use serde_json::{Value, json};

use super::connection::Connection;
use crate::local::cache::Cache;
use crate::{Progress, load, run};

/// `PATH DIGEST`. A stream that was cut short never takes the program's place.
const RECEIVE: &str = r#"set -e; new=${1%/*}/.kubeplumb-new.$$; trap 'rm -f "$new"' EXIT
cat >"$new"; echo "$2  $new" | sha256sum --check --quiet >&2; chmod 755 "$new"; sync "$new"; mv "$new" "$1""#;

/// The folder here that holds a node's programs.
pub fn node_programs(cache: &Cache, spec: &Spec, version: &str, progress: Progress) -> Result<PathBuf> {
    let folder = cache.programs(spec, version, progress)?;
    let found = run::version_of(&folder.join("kubelet"))?;
    ensure!(found == version, "the kubelet in {} is version {found}, not {version}", folder.display());
    Ok(folder)
}

/// Takes a bare host to where it can join.
pub fn everything(
    host: &Connection,
    mark: &str,
    folder: &Path,
    (spec, group): (&Spec, &Group),
    progress: Progress,
) -> Result<()> {
    host.share();
    progress("copying kubeplumb");
    claim(host, mark)?;
    programs(host, folder, progress)?;
    prepare(host, &needs(spec, group), progress)
}

pub fn images(host: &Connection, archive: &Path) -> Result<()> {
    host.share();
    // This tells a host that is away from one that fails.
    let loaded = host.output(&["true"], Stdio::null()).and_then(|_| load::load(&|argv| host.command(argv), archive));
    loaded.with_context(|| format!("cannot load {}", archive.display()))
}

/// The mark comes first, so that a run that is cut short leaves a host that is known to be this cluster's.
pub fn claim(host: &Connection, mark: &str) -> Result<()> {
    let script = r#"set -e; mkdir -p "${1%/*}" "${3%/*}"; echo "$2" >"$1"; sync "$1"; sha256sum "$3" 2>&1 || true"#;
    let present = host.output(&["sh", "-c", script, "sh", OWNER, mark, PROGRAM], Stdio::null())?;
    let own = Path::new("/proc/self/exe");
    if present.starts_with(&run::file_digest(own)?) { Ok(()) } else { send(host, own, PROGRAM) }
}

/// The preflight has seen to it that those which are there have the right version.
fn programs(host: &Connection, folder: &Path, progress: Progress) -> Result<()> {
    let script = r#"set -e; for name in kubeadm kubelet kubectl; do
        [ -e "/usr/bin/$name" ] || { echo "/usr/bin/$name" >>"$1"; echo "$name"; }; done"#;
    for name in host.output(&["sh", "-c", script, "sh", INSTALLED], Stdio::null())?.lines() {
        progress(&format!("copying {name}"));
        send(host, &folder.join(name), &format!("/usr/bin/{name}"))?;
    }
    Ok(())
}

fn send(host: &Connection, file: &Path, path: &str) -> Result<()> {
    let argv = ["sh", "-c", RECEIVE, "sh", path, &run::file_digest(file)?];
    host.output(&argv, fs_err::File::open(file)?.into_file()).with_context(|| format!("cannot write {path}")).map(drop)
}

/// What `node prepare` is told.
pub fn needs(spec: &Spec, group: &Group) -> Value {
    let proxy = spec.proxy.iter().flat_map(|proxy| {
        let direct = Some(proxy.no_proxy.join(","));
        [("http_proxy", proxy.http.clone()), ("https_proxy", proxy.https.clone()), ("no_proxy", direct)]
    });
    json!({
        "proxyVariables": proxy.filter_map(|(name, value)| Some((name, value?))).collect::<Vec<_>>(),
        "dataVolume": group.data_volume,
        "dataGib": group.order.data_gib,
        "flannel": spec.network.plugin == Plugin::Flannel,
    })
}

fn prepare(host: &Connection, needs: &Value, progress: Progress) -> Result<()> {
    let mut command = host.command(&[PROGRAM, "node", "prepare"])?;
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let sent = child.stdin.take().context("no pipe")?.write_all(needs.to_string().as_bytes());
    for line in BufReader::new(child.stdout.take().context("no pipe")?).lines() {
        progress(&line?);
    }
    host.judge(child.wait_with_output()?)?;
    Ok(sent?)
}

/// Does nothing to a host that has another mark, or none.
pub fn reset(host: &Connection, mark: &str) -> Result<()> {
    let script = r#"[ "$(cat "$1" 2>&1)" = "$2" ] || exit 0; [ ! -e "$3" ] || exec "$3" node reset; rm "$1""#;
    host.output(&["sh", "-c", script, "sh", OWNER, mark, PROGRAM], Stdio::null()).map(drop)
}
