//! Stops a transaction at every step, and fills the disk at every step, on real files.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kubeplumb_node::change::Plan;
use kubeplumb_node::change::{self, Host, SysctlChange, Work};
use kubeplumb_node::disk::{Disk, DiskFile, Tree};
use kubeplumb_node::live::Baseline;
use kubeplumb_protocol::{Component, Reader, TrialOutcome, paths};
use tempfile::TempDir;

const POD: Reader = Reader::StaticPod(Component::ApiServer);
const KUBELET_FILE: &str = "/etc/kubelet/config";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Crash,
    FullDisk,
}

/// Files, a sysctl, and processes that keep what they read when they started.
struct Node {
    tree: Tree,
    _folder: TempDir,
    live: RefCell<BTreeMap<&'static str, Option<String>>>,
    new_is_bad: bool,
    breaks_only_pods: bool,
    upgrades: bool,
    fault: Cell<Option<(Fault, usize)>>,
    steps: Cell<usize>,
}

type Picture = (BTreeMap<PathBuf, String>, BTreeMap<&'static str, Option<String>>);

fn side(name: &str) -> BTreeMap<String, Option<DiskFile>> {
    let file = |wanted: bool| wanted.then(|| DiskFile::file(name, 0o644));
    [
        (KUBELET_FILE.into(), file(true)),
        (paths::manifest(Component::ApiServer), file(true)),
        ("/etc/added/file".into(), file(name == "new")),
        ("/etc/removed".into(), file(name == "old")),
    ]
    .into()
}

impl Node {
    fn at(name: &str, new_is_bad: bool) -> Self {
        // Every write is synced, which costs nothing in memory.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let tree = Tree(folder.path().into());
        side(name)
            .iter()
            .filter_map(|(path, entry)| Some((path, entry.as_ref()?)))
            .for_each(|(path, entry)| tree.write(path, entry).unwrap());
        let live = RefCell::new(["kubelet", "pod", "sysctl"].map(|what| (what, Some(name.to_owned()))).into());
        Self {
            tree,
            _folder: folder,
            live,
            new_is_bad,
            breaks_only_pods: false,
            upgrades: false,
            fault: Cell::new(None),
            steps: Cell::new(0),
        }
    }

    /// Returns whether the disk is full by now.
    fn step(&self) -> bool {
        let step = self.steps.replace(self.steps.get() + 1);
        match self.fault.get() {
            Some((Fault::Crash, at)) if at == step => resume_unwind(Box::new(())),
            Some((Fault::FullDisk, at)) => step >= at,
            _ => false,
        }
    }

    /// Returns whether the work got as far as the fault.
    fn suffering(&self, fault: Fault, at: usize, work: impl FnOnce()) -> bool {
        self.steps.set(0);
        self.fault.set(Some((fault, at)));
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            assert!(panic.is::<()>(), "it panicked by itself");
        }
        self.fault.set(None);
        self.steps.get() > at
    }

    fn change(&self) {
        let sysctls = [("sysctl".into(), SysctlChange { old: "old".into(), new: "new".into() })].into();
        let work = Work {
            release: 2,
            sysctls,
            upgrades: self.upgrades,
            restarts: [Reader::Kubelet, POD].into(),
            before: Baseline { trial: Some(TrialOutcome::Passed), ..Baseline::default() },
            ..Work::default()
        };
        let failure = change::execute(&Plan { writes: side("new"), work }, self, &mut &*self).unwrap();
        let outcome = if failure.is_some() { "old" } else { "new" };
        assert_eq!(self.picture(), Self::at(outcome, false).picture(), "it is not as it reports");
    }

    fn recover(&self, after_boot: bool) {
        let transaction = change::interrupted(self).unwrap();
        if after_boot {
            transaction.iter().for_each(|open| open.settle_files().unwrap());
            let text = self.text(KUBELET_FILE).unwrap();
            assert_eq!(
                self.managed_files(),
                Self::at(&text, false).managed_files(),
                "the kubelet would boot into a mixture"
            );
            self.live.borrow_mut().values_mut().for_each(|read| *read = Some(text.clone()));
        }
        if let Some(open) = transaction {
            open.finish(&mut &*self).unwrap();
        }
    }

    fn text(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.locate(path)).ok()
    }

    fn managed_files(&self) -> Vec<Option<String>> {
        side("").keys().map(|path| self.text(path)).collect()
    }

    /// Leftovers count too.
    fn picture(&self) -> Picture {
        fn walk(root: &Path, folder: &Path, files: &mut BTreeMap<PathBuf, String>) {
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match std::fs::read_to_string(&path) {
                    Ok(text) => drop(files.insert(path.strip_prefix(root).unwrap().into(), text)),
                    Err(_) => walk(root, &path, files),
                }
            }
        }
        let mut files = BTreeMap::new();
        walk(&self.tree.0, &self.locate("/etc"), &mut files);
        (files, self.live.borrow().clone())
    }

    #[track_caller]
    fn assert_whole(&self, story: &str) {
        let outcome = if self.new_is_bad { "old".into() } else { self.text(KUBELET_FILE).unwrap() };
        assert_eq!(self.picture(), Self::at(&outcome, false).picture(), "{story}");
        assert!(!change::is_open(self), "{story}");
    }
}

impl Disk for Node {
    fn locate(&self, path: &str) -> PathBuf {
        self.tree.locate(path)
    }

    fn write(&self, path: &str, entry: &DiskFile) -> io::Result<()> {
        self.step();
        self.tree.write(path, &DiskFile::private("torn"))?;
        if self.step() { Err(ErrorKind::StorageFull.into()) } else { self.tree.write(path, entry) }
    }

    fn link(&self, existing: &str, new: &str) -> io::Result<()> {
        if self.step() { Err(ErrorKind::StorageFull.into()) } else { self.tree.link(existing, new) }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.step();
        self.tree.rename(from, to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.step();
        self.tree.remove(path)
    }
}

impl Node {
    fn now(&self, what: &'static str, read: Option<String>) -> Result<()> {
        self.step();
        self.live.borrow_mut().insert(what, read);
        Ok(())
    }
}

impl Host for &Node {
    fn set_sysctl(&mut self, _: &str, value: &str) -> Result<()> {
        self.now("sysctl", Some(value.into()))
    }

    fn reload_units(&mut self) -> Result<()> {
        self.step();
        Ok(())
    }

    fn restart_unit(&mut self, _: &Reader, _: &Work) -> Result<()> {
        self.now("kubelet", None)?;
        self.now("kubelet", self.text(KUBELET_FILE))
    }

    fn await_exit(&mut self, component: Component, _: &Work) -> Result<()> {
        assert_eq!(self.text(&paths::manifest(component)), None, "the pod would never stop");
        self.now("pod", None)
    }

    fn await_start(&mut self, component: Component, _: &Work) -> Result<()> {
        self.now("pod", self.text(&paths::manifest(component)))
    }

    fn prove(&mut self, _: &Work) -> Result<()> {
        self.step();
        ensure!(!self.new_is_bad || self.breaks_only_pods, "it differs");
        Ok(())
    }

    /// As on a real node, it owes only what it had before the change.
    fn pass_gates(&mut self, work: &Work) -> Result<()> {
        self.step();
        ensure!(!self.new_is_bad || work.before.trial != Some(TrialOutcome::Passed), "a new pod did not start");
        Ok(())
    }
}

#[test]
fn a_crash_at_any_step_and_another_in_recovery_leave_the_node_whole() {
    for (new_is_bad, breaks_only_pods, after_boot, upgrades) in [
        (false, false, false, false),
        (false, false, true, true),
        (true, false, false, true),
        (true, false, true, false),
        (true, true, false, false),
        (true, true, true, true),
    ] {
        let mut cases = 0;
        'first: for first in 0.. {
            for second in 0.. {
                let node = Node { breaks_only_pods, upgrades, ..Node::at("old", new_is_bad) };
                if !node.suffering(Fault::Crash, first, || node.change()) {
                    break 'first;
                }
                let crashed_again = node.suffering(Fault::Crash, second, || node.recover(after_boot));
                node.recover(after_boot);
                node.assert_whole(&format!("bad: {new_is_bad}, boot: {after_boot}, steps {first} and {second}"));
                cases += 1;
                if !crashed_again {
                    break;
                }
            }
        }
        assert!(cases > 300, "only {cases} cases");
    }
}

#[test]
fn a_disk_that_fills_at_any_step_leaves_the_node_whole() {
    for new_is_bad in [false, true] {
        for step in 0.. {
            let node = Node::at("old", new_is_bad);
            let was_full = node.suffering(Fault::FullDisk, step, || node.change());
            node.assert_whole(&format!("bad: {new_is_bad}, full from step {step}"));
            if !was_full {
                break;
            }
        }
    }
}

#[test]
fn a_failure_is_remembered_with_its_cause() {
    let node = Node::at("old", true);
    node.change();
    let failure = change::last_failure(&node).unwrap().unwrap();
    assert_eq!((failure.release, &*failure.reason), (2, "it differs; the node was rolled back"));
}
