//! Puts new programs on the machines. On a node, nothing runs them until a signed release names their digests.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use kubeplumb_node::programs;
use kubeplumb_protocol::bare_version;
use kubeplumb_protocol::paths::PROGRAM;
use kubeplumb_spec::Spec;

use crate::{Event, Progress, Site, version};

/// Digests, by the programs' names.
pub type Staged = BTreeMap<String, String>;

/// Returns its digest.
pub fn file(site: &Site, node: &str, path: &Path) -> Result<String> {
    let digest = programs::file_digest(path)?;
    // An agent removes a staged file once it is old.
    let refresh = r#"test -e "$0" && touch "$0""#;
    if site.output(node, &["sh", "-c", refresh, &on_node(&digest)]).is_err() {
        site.feed(node, &[PROGRAM, "node", "stage", &digest], fs_err::File::open(path)?)?;
    }
    Ok(digest)
}

pub fn on_node(digest: &str) -> String {
    programs::staged_path(digest).display().to_string()
}

pub fn kubeplumb(site: &Site, node: &str) -> Result<String> {
    file(site, node, "/proc/self/exe".as_ref())
}

/// Stages this kubeplumb on a node whose own is older, and so may lack a command.
pub fn kubeplumb_if_older(site: &Site, node: &str) -> Result<Option<String>> {
    let printed = String::from_utf8(site.output(node, &[PROGRAM, "--version"])?)?;
    let is_older = version::is_newer(version::own(), printed.split_whitespace().last().unwrap_or_default());
    is_older.then(|| kubeplumb(site, node)).transpose()
}

pub fn kubernetes(site: &Site, node: &str, spec: &Spec, version: &str, progress: Progress) -> Result<Staged> {
    let folder = site.provider().offer(node, spec, version, &|step| progress(Event::Step(step)))?;
    programs::KUBERNETES.into_iter().map(|name| Ok((name.into(), file(site, node, &folder.join(name))?))).collect()
}

/// Stages nothing on a machine that has that version.
pub fn kubernetes_if_other(site: &Site, node: &str, spec: &Spec, version: &str, progress: Progress) -> Result<Staged> {
    let found = String::from_utf8(site.output(node, &["kubeadm", "version", "--output=short"])?)?;
    if bare_version(&found) == version { Ok(Staged::new()) } else { kubernetes(site, node, spec, version, progress) }
}

/// Only for a machine that is no node.
pub fn install(site: &Site, node: &str, staged: &Staged) -> Result<()> {
    // kubeadm goes last, since it is what says that this is done.
    staged
        .iter()
        .rev()
        .try_for_each(|(name, digest)| site.output(node, &[PROGRAM, "node", "install", name, digest]).map(drop))
}

/// A machine that is no node may have been made, or upgraded, for another version.
pub fn install_on_bare(site: &Site, node: &str, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
    install(site, node, &kubernetes_if_other(site, node, spec, version, progress)?)
}
