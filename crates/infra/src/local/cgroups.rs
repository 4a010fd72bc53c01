//! A machine's own control group: one in each hierarchy under cgroup v1, and a single one under v2.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use procfs::process::Process;

use super::daemon::{host_runs_systemd, kill_process};
use crate::run::{self, if_found};

const ROOT: &str = "/sys/fs/cgroup";

pub fn is_unified() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

/// Where the calling supervisor may make its machine's groups.
pub fn claim_parents() -> Result<Vec<PathBuf>> {
    let mut own = Vec::new();
    for membership in Process::myself()?.cgroups()? {
        let hierarchy = match membership.controllers.join(",").trim_start_matches("name=") {
            "" if is_unified() => PathBuf::from(ROOT),
            "" => Path::new(ROOT).join("unified"),
            controllers => Path::new(ROOT).join(controllers),
        };
        if hierarchy.is_dir() {
            own.push(hierarchy.join(membership.pathname.trim_start_matches('/')));
        }
    }
    if !is_unified() {
        return Ok(own);
    }
    // Under v2, only the root may both hold processes and hand controllers down.
    let parent = if host_runs_systemd() {
        let scope = own.pop().context("this process is in no cgroup")?;
        fs_err::create_dir(scope.join("supervisor"))?;
        fs_err::write(scope.join("supervisor/cgroup.procs"), "0")?;
        scope
    } else {
        PathBuf::from(ROOT)
    };
    for controller in fs_err::read_to_string(parent.join("cgroup.controllers"))?.split_whitespace() {
        fs_err::write(parent.join("cgroup.subtree_control"), format!("+{controller}")).context(
            "cannot hand cgroup controllers down; in a container, first move its processes to a child cgroup",
        )?;
    }
    Ok(vec![parent])
}

pub struct Cgroups {
    /// Lists the groups. A later command may run in other cgroups, and could not work them out.
    record: PathBuf,
    prefix: String,
}

impl Cgroups {
    pub fn of(machine_folder: &Path) -> Self {
        let machine = machine_folder.file_name().unwrap_or_default().display();
        Self { record: machine_folder.join("cgroups.json"), prefix: format!("kubeplumb-{machine}-") }
    }

    fn paths(&self) -> Result<Vec<PathBuf>> {
        let Some(bytes) = if_found(fs_err::read(&self.record))? else { return Ok(Vec::new()) };
        let paths: Vec<PathBuf> = serde_json::from_slice(&bytes)?;
        let is_ours = |path: &PathBuf| {
            path.starts_with(ROOT)
                && path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&self.prefix))
        };
        ensure!(paths.iter().all(is_ours), "{} names a cgroup that is not this machine's", self.record.display());
        Ok(paths)
    }

    pub fn create(&self, parents: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.remove()?;
        let name = format!("{}{}", self.prefix, run::short_digest(self.record.as_os_str().as_encoded_bytes()));
        let paths: Vec<PathBuf> = parents.iter().map(|parent| parent.join(&name)).collect();
        run::replace(&self.record, &serde_json::to_vec(&paths)?)?;
        for (parent, path) in parents.iter().zip(&paths) {
            fs_err::create_dir(path)?;
            // A new v1 cpuset is empty, and refuses processes.
            for file in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|_| !is_unified()) {
                if let Some(value) = if_found(fs_err::read(parent.join(file)))? {
                    fs_err::write(path.join(file), value)?;
                }
            }
        }
        Ok(paths)
    }

    pub fn join(&self) -> Result<()> {
        for path in self.paths()? {
            // Once nspawn runs, this is the place for what stands outside the machine.
            let beside = path.join("supervisor");
            fs_err::write(if beside.exists() { beside } else { path }.join("cgroup.procs"), "0")?;
        }
        Ok(())
    }

    /// The machine's systemd, once it has begun to boot.
    pub fn init(&self) -> Result<Option<i32>> {
        let candidates = self.paths()?.into_iter().flat_map(|path| processes(&path.join("payload/init.scope")));
        let inner_pid = |pid| Process::new(pid).and_then(|process| process.status()).ok()?.nspid?.pop();
        Ok(candidates.into_iter().find(|&pid| inner_pid(pid) == Some(1)))
    }

    pub fn remove(&self) -> Result<()> {
        remove(&self.paths()?)
    }
}

/// Ends every process in the groups, and removes them.
pub fn remove(paths: &[PathBuf]) -> Result<()> {
    run::wait_for("the machine's processes to end", 120, || {
        let groups: Vec<PathBuf> = paths.iter().flat_map(|path| deepest_first(path)).collect();
        for group in &groups {
            // A frozen process ignores even SIGKILL. Only one hierarchy has this file.
            fs_err::write(group.join("freezer.state"), "THAWED").ok();
            processes(group).into_iter().try_for_each(kill_process)?;
        }
        for group in &groups {
            match if_found(fs_err::remove_dir(group)) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => return Ok(None),
                other => other?,
            };
        }
        Ok(Some(()))
    })
}

// Groups vanish while a machine's processes end, so these two take an unreadable one for an empty one.

fn processes(group: &Path) -> Vec<i32> {
    let text = fs_err::read_to_string(group.join("cgroup.procs")).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).filter(|&pid| pid > 1).collect()
}

fn deepest_first(group: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs_err::read_dir(group) else { return Vec::new() };
    let children = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    children.flat_map(|child| deepest_first(&child.path())).chain([group.to_owned()]).collect()
}
