//! Puts new programs on the nodes. Nothing runs them until a signed release names their digests.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use kubeplumb_bundle::bare_version;
use kubeplumb_bundle::paths::PROGRAM;
use kubeplumb_cluster::Program;
use kubeplumb_machines::Unreachable;
use kubeplumb_node::programs;
use kubeplumb_spec::Spec;

use super::in_parallel;
use crate::plan::Plan;
use crate::{Event, Progress, Site, version};

pub fn programs(plan: &Plan, spec: &Spec, site: &Site, progress: Progress) -> Result<BTreeMap<String, Program>> {
    let staged = Mutex::new(BTreeMap::<String, Program>::new());
    let stage = |node: &str, name: &str, version: &str, path: &Path| {
        let digest = file(site, node, path)?;
        let mut staged = staged.lock().expect("noting a digest cannot panic");
        let program = staged.entry(name.into()).or_default();
        program.version = version.into();
        program.digests.insert(digest);
        anyhow::Ok(())
    };
    let wanted = plan.desired.version();
    let on_node = |node: &String| {
        progress(Event::Node { name: node, doing: "receiving new programs" });
        if plan.upgrades.kubeplumb.contains(node) {
            stage(node, version::KUBEPLUMB, version::own(), "/proc/self/exe".as_ref())?;
        }
        if plan.upgrades.kubernetes.contains(node) {
            let folder = site.provider().offer(node, spec, wanted, &|step| progress(Event::Step(step)))?;
            programs::KUBERNETES.iter().try_for_each(|name| stage(node, name, wanted, &folder.join(name)))?;
        }
        anyhow::Ok(())
    };
    let mut nodes = Vec::from_iter(plan.upgrades.kubernetes.iter().chain(&plan.upgrades.kubeplumb));
    nodes.sort();
    nodes.dedup();
    in_parallel(nodes, |node| match on_node(node) {
        Err(error) if error.is::<Unreachable>() => {
            progress(Event::Step(&format!("warning: {error:#}")));
            Ok(())
        }
        staged => staged,
    })?;
    Ok(staged.into_inner()?)
}

/// Returns its digest.
pub fn file(site: &Site, node: &str, path: &Path) -> Result<String> {
    let digest = programs::file_digest(path)?;
    if site.output(node, &["test", "-e", &programs::staged_path(&digest).display().to_string()]).is_err() {
        site.feed(node, &[PROGRAM, "node", "stage", &digest], fs_err::File::open(path)?)?;
    }
    Ok(digest)
}

/// A machine that is no node may have been made, or upgraded, for another version.
pub fn install_on_bare(site: &Site, node: &str, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
    let found = String::from_utf8(site.output(node, &["kubeadm", "version", "--output=short"])?)?;
    if bare_version(&found) == version {
        return Ok(());
    }
    let folder = site.provider().offer(node, spec, version, &|step| progress(Event::Step(step)))?;
    // kubeadm goes last, since it is what says that this is done.
    for name in programs::KUBERNETES.into_iter().rev() {
        let staged = programs::staged_path(&file(site, node, &folder.join(name))?);
        site.output(node, &["mv", &staged.display().to_string(), &format!("/usr/bin/{name}")])?;
    }
    Ok(())
}
