//! The node's running programs, from `/proc`.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::Argument;

use crate::files::{Entry, Files, file_name};
use crate::invocation::{Invocation, component_named};
use crate::systemd::Environment;

/// How the names of those that matter start. The kernel cuts a name to 15 characters.
const NAMES: [&str; 7] = ["kube", "hyperkube", "etcd", "containerd", "k3s", "rke2", "openshift"];
/// `/proc` counts in these on every architecture that Kubernetes supports.
const TICKS_PER_SECOND: u64 = 100;

#[derive(Debug, Clone)]
pub struct Process {
    pub id: u32,
    pub words: Vec<Argument>,
    /// If it is a Kubernetes component or etcd.
    pub invocation: Option<Invocation>,
}

pub fn running(files: &dyn Files) -> Vec<Process> {
    let ids = files.list("/proc").unwrap_or_default().into_iter().filter_map(|path| file_name(&path).parse().ok());
    ids.filter_map(|id| Process::read(files, id)).collect()
}

impl Process {
    fn read(files: &dyn Files, id: u32) -> Option<Self> {
        let is_other = |name: &str| !NAMES.iter().any(|known| name.starts_with(known)) || name.contains("-shim");
        if files.read(&format!("/proc/{id}/comm")).is_ok_and(|name| is_other(&name)) {
            return None;
        }
        let at = Location::line(format!("/proc/{id}/cmdline"), 1);
        let text = files.read(&at.file).ok()?;
        let words: Vec<_> = text.split_terminator('\0').map(|word| Argument::new(word, at.clone())).collect();
        let mut process = Self { id, words, invocation: None };
        // `kubectl logs etcd -f` only names a component.
        if process.name() == "hyperkube" || component_named(process.name(), false).is_some() {
            process.invocation = Invocation::find(&process.words, &Environment::default());
        }
        Some(process).filter(|process| !is_other(process.name()))
    }

    /// Some programs rewrite their whole command line as one word.
    pub fn name(&self) -> &str {
        self.words.first().and_then(|word| word.text.split(' ').next()).map_or("", file_name)
    }

    /// In a PID namespace of its own, as the processes of a container or of a nested node are.
    pub fn is_nested(&self, files: &dyn Files) -> bool {
        let status = self.file(files, "status").unwrap_or_default();
        status.lines().any(|line| line.starts_with("NSpid:") && line.split_whitespace().count() > 2)
    }

    /// Whether the file was written after it started, a moment that is known only to the second.
    pub fn started_before(&self, files: &dyn Files, path: &str) -> bool {
        let Ok((_, Entry::File { modified: Some(modified) })) = files.resolve(path) else { return false };
        self.started(files).is_some_and(|started| modified > started + Duration::from_secs(2))
    }

    fn started(&self, files: &dyn Files) -> Option<SystemTime> {
        let ticks: u64 = self.file(files, "stat")?.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        let boot = files.read("/proc/stat").ok()?.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok())?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs((ticks / TICKS_PER_SECOND).checked_add(boot)?))
    }

    pub fn environment(&self, files: &dyn Files) -> Option<HashMap<String, String>> {
        let text = self.file(files, "environ").filter(|text| !text.is_empty())?;
        Some(text.split('\0').filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect())
    }

    fn file(&self, files: &dyn Files, name: &str) -> Option<String> {
        files.read(&format!("/proc/{}/{name}", self.id)).ok()
    }
}

#[cfg(test)]
mod tests {
    use kubeplumb_catalog::Component;

    use crate::Overlay;

    #[test]
    fn a_program_that_only_names_a_component_is_not_one() {
        let mut files = Overlay::default();
        files.write("/proc/7/cmdline", "kubectl\0logs\0etcd\0-f\0");
        files.write("/proc/8/cmdline", "/usr/bin/etcd\0--name=a\0");
        let found: Vec<_> =
            super::running(&files).into_iter().map(|process| process.invocation.map(|it| it.component)).collect();
        assert_eq!(found, [None, Some(Component::Etcd)]);
    }
}
