//! A failed change of etcd's minor version goes back only if the new etcd has not opened the data.

use anyhow::{Result, bail, ensure};
use kubeplumb_node::change::Plan;
use kubeplumb_node::change::{self, Host, Work};
use kubeplumb_node::disk::{Disk, DiskFile, Tree};
use kubeplumb_node::etcd;
use kubeplumb_protocol::{Component, Reader, paths};

const PODS: [Component; 2] = [Component::Etcd, Component::ApiServer];

struct Node<'a> {
    disk: &'a Tree,
    /// What the new version fails at.
    failing: Component,
    crashes: bool,
}

fn manifest(tag: &str) -> String {
    format!("{{apiVersion: v1, kind: Pod, metadata: {{}}, spec: {{containers: [{{name: a, image: 'etcd:{tag}'}}]}}}}")
}

fn text(disk: &Tree, component: Component) -> String {
    std::fs::read_to_string(disk.locate(&paths::manifest(component))).unwrap()
}

impl Host for Node<'_> {
    fn set_sysctl(&mut self, _: &str, _: &str) -> Result<()> {
        bail!("it sets none")
    }

    fn reload_units(&mut self) -> Result<()> {
        Ok(())
    }

    fn restart_unit(&mut self, _: &Reader, _: &Work) -> Result<()> {
        bail!("it restarts none")
    }

    fn await_exit(&mut self, _: Component, _: &Work) -> Result<()> {
        Ok(())
    }

    fn await_start(&mut self, component: Component, _: &Work) -> Result<()> {
        let is_new = text(self.disk, component) == manifest("3.6.8-0");
        if is_new && component == self.failing && self.crashes {
            std::panic::resume_unwind(Box::new(()));
        }
        ensure!(!is_new || component != self.failing, "it exited");
        if component == Component::Etcd {
            let log = format!("{}/wal/0.wal", etcd::MEMBER);
            let entries = std::fs::read_to_string(self.disk.locate(&log)).unwrap_or_default();
            self.disk.write(&log, &DiskFile::private(entries + "an election"))?;
        }
        Ok(())
    }

    fn prove(&mut self, _: &Work) -> Result<()> {
        Ok(())
    }
}

/// Returns the manifests that it ends with, and the reason that it gives.
fn upgrade(failing: Component, raises_etcd: bool, crashes: bool) -> ([String; 2], String) {
    let folder = tempfile::tempdir().unwrap();
    let disk = &Tree(folder.path().into());
    PODS.iter().for_each(|&pod| disk.write(&paths::manifest(pod), &DiskFile::private(manifest("3.5.24-0"))).unwrap());
    let writes = PODS.map(|pod| (paths::manifest(pod), Some(DiskFile::private(manifest("3.6.8-0"))))).into();
    let plan =
        Plan { writes, work: Work { restarts: PODS.map(Reader::StaticPod).into(), raises_etcd, ..Work::default() } };
    let run = std::panic::AssertUnwindSafe(|| change::execute(&plan, disk, &mut Node { disk, failing, crashes }));
    let _ = std::panic::catch_unwind(run);
    while let Some(open) = change::interrupted(disk).unwrap() {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            open.finish(&mut Node { disk, failing, crashes })
        }));
    }
    (PODS.map(|pod| text(disk, pod)), change::last_failure(disk).unwrap().unwrap().reason)
}

#[test]
fn an_etcd_that_has_run_stays_when_its_turn_fails() {
    for crashes in [false, true] {
        let (manifests, reason) = upgrade(Component::ApiServer, true, crashes);
        assert_eq!(manifests, ["3.6.8-0"; 2].map(manifest));
        assert!(reason.contains("the new one stays") && reason.contains("backup"), "{reason}");
    }
}

#[test]
fn one_that_never_started_or_is_not_the_last_to_move_goes_back() {
    for (failing, raises_etcd) in [(Component::Etcd, true), (Component::ApiServer, false)] {
        let (manifests, reason) = upgrade(failing, raises_etcd, false);
        assert_eq!((manifests, &*reason), (["3.5.24-0"; 2].map(manifest), "it exited; the node was rolled back"));
    }
}

#[test]
fn a_downgrade_and_a_skipped_minor_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let disk = Tree(folder.path().into());
    disk.write(&paths::manifest(Component::Etcd), &DiskFile::private(manifest("3.5.24-0"))).unwrap();
    let steps = ["3.4.0-0", "3.5.16-0", "3.6.8-0", "3.7.0-0"].map(|tag| etcd::raises_minor(&disk, &manifest(tag)).ok());
    assert_eq!(steps, [None, Some(false), Some(true), None]);
}
