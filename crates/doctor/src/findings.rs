use kubeplumb_syntax::{Diagnostic, Location, Severity};

use crate::watched::Watched;

/// A file that is not what it should be, such as a binary one, has a fault on every line.
const MAX_PER_RULE: usize = 30;

/// What one rule finds.
pub struct Findings<'a> {
    rule: &'static str,
    files: &'a Watched<'a>,
    list: Vec<Diagnostic>,
}

impl<'a> Findings<'a> {
    pub(crate) fn new(rule: &'static str, files: &'a Watched<'a>) -> Self {
        Self { rule, files, list: Vec::new() }
    }

    /// The program stops, or a part of it fails.
    pub fn error(&mut self, at: &Location, message: impl Into<String>, help: impl Into<String>) {
        self.add(Severity::Error, at, message, help);
    }

    /// The program runs without the setting.
    pub fn warning(&mut self, at: &Location, message: impl Into<String>, help: impl Into<String>) {
        self.add(Severity::Warning, at, message, help);
    }

    /// It is probably meant, or does no harm.
    pub fn note(&mut self, at: &Location, message: impl Into<String>, help: impl Into<String>) {
        self.add(Severity::Note, at, message, help);
    }

    pub fn add(&mut self, severity: Severity, at: &Location, message: impl Into<String>, help: impl Into<String>) {
        let finding = Diagnostic::error(self.rule, at.clone(), message, help).with_severity(severity);
        let is_alike = |other: &&Diagnostic| (other.severity == Severity::Note) == (severity == Severity::Note);
        if self.list.iter().filter(is_alike).count() < MAX_PER_RULE && !self.list.contains(&finding) {
            self.list.push(finding);
        }
    }

    /// Notes are counted apart, so that they hide no fault.
    pub fn is_full(&self) -> bool {
        self.list.iter().filter(|finding| finding.severity != Severity::Note).count() == MAX_PER_RULE
    }

    /// Each path that the model or an earlier rule failed to read, with the reason.
    pub fn unread(&self) -> Vec<(String, std::io::ErrorKind, String)> {
        self.files.failures()
    }

    pub(crate) fn into_list(self) -> Vec<Diagnostic> {
        self.list
    }
}

#[cfg(test)]
mod tests {
    use kubeplumb_model::Overlay;

    use super::*;

    #[test]
    fn notes_and_faults_are_capped_apart() {
        let nothing = Overlay::default();
        let files = Watched::new(&nothing);
        let mut found = Findings::new("rule", &files);
        (1..=40).for_each(|line| found.note(&Location::line("/a", line), "a note", "help"));
        assert!(!found.is_full());
        (41..=60).for_each(|line| found.warning(&Location::line("/a", line), "a warning", "help"));
        (61..=80).for_each(|line| found.error(&Location::line("/a", line), "an error", "help"));
        assert!(found.is_full());
        let lines: Vec<usize> = found.into_list().iter().map(|finding| finding.at.line).collect();
        assert_eq!(lines, Vec::from_iter((1..=30).chain(41..=70)));
    }
}
