//! Runs doctor's rules on the node's files as a plan would leave them.

use anyhow::{Result, ensure};
use kubeplumb_model::{Extent, Files, Overlay, Tree};
use kubeplumb_syntax::{Diagnostic, Severity};

use super::Plan;
use crate::disk::{Disk, DiskFile};

impl Plan {
    /// Fails for an error that the node does not have already.
    pub fn diagnose(&self, disk: &dyn Disk, minor: u32) -> Result<()> {
        let present = &Tree::new(disk.locate("/"));
        let mut staged = Overlay::new(present);
        for (path, entry) in &self.writes {
            match entry {
                Some(DiskFile::File { bytes, .. }) => staged.write(path, bytes.clone()),
                Some(DiskFile::Link(_) | DiskFile::Program(_)) => {}
                None => staged.remove(path),
            }
        }
        self.work.state_files.iter().for_each(|path| staged.remove(path));
        let errors = |files: &dyn Files| -> Vec<Diagnostic> {
            let findings = kubeplumb_doctor::examine(files, Extent::Live, Some(minor)).findings;
            // The change restarts whatever it makes stale.
            findings.into_iter().filter(|it| it.severity == Severity::Error && it.rule != "stale-process").collect()
        };
        let mut found = errors(&staged);
        if !found.is_empty() {
            let known = errors(present);
            found.retain(|new| known.iter().all(|old| (old.rule, &old.message) != (new.rule, &new.message)));
        }
        let lines: Vec<String> = found
            .iter()
            .map(|Diagnostic { rule, at, message, help, .. }| {
                format!("{}:{}: {message} [{rule}]; {help}", at.file, at.line)
            })
            .collect();
        ensure!(lines.is_empty(), "doctor finds a fault in the new files: {}", lines.join("; "));
        Ok(())
    }
}
