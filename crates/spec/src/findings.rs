//! Collects what is wrong with a spec.

use kubeplumb_syntax::{Diagnostic, Location, Severity};

use crate::mask;

const MAX_PER_SEVERITY: usize = 500;

/// Why a key or a value is refused. `cause` continues a sentence that starts with its name.
#[derive(Debug, Clone)]
pub struct Problem {
    pub rule: &'static str,
    pub cause: String,
    pub help: String,
}

impl Problem {
    pub fn new(rule: &'static str, cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { rule, cause: cause.into(), help: help.into() }
    }

    pub fn invalid(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self::new("invalid-value", cause, help)
    }

    pub fn owned(help: impl Into<String>) -> Self {
        Self::new("owned-setting", "is owned by kubeplumb, and a spec cannot set it", help)
    }

    pub fn unsupported(help: impl Into<String>) -> Self {
        Self::new("unsupported", "is not supported by this version of kubeplumb", help)
    }

    pub fn secret(help: impl Into<String>) -> Self {
        Self::new("secret-in-spec", "holds a secret, which would land in a ConfigMap that every node can read", help)
    }
}

#[derive(Default)]
pub struct Findings {
    errors: Vec<Diagnostic>,
    notes: Vec<Diagnostic>,
}

impl Findings {
    pub fn push(&mut self, finding: Diagnostic) {
        let list = if finding.severity == Severity::Error { &mut self.errors } else { &mut self.notes };
        // What is wrong under `defaults` or an anchor turns up once for each use.
        if list.len() < MAX_PER_SEVERITY && !list.contains(&finding) {
            list.push(finding);
        }
    }

    pub fn error(&mut self, rule: &'static str, at: &Location, message: impl Into<String>, help: impl Into<String>) {
        self.push(Diagnostic::error(rule, at.clone(), message, help));
    }

    pub fn note(&mut self, rule: &'static str, at: &Location, message: impl Into<String>, help: impl Into<String>) {
        self.push(Diagnostic::error(rule, at.clone(), message, help).with_severity(Severity::Note));
    }

    pub fn refuse(&mut self, name: &str, at: &Location, Problem { rule, cause, help }: Problem) {
        let subject = if name.is_empty() { "the spec".to_owned() } else { format!("`{name}`") };
        self.error(rule, at, format!("{subject} {cause}"), help);
    }

    pub fn is_full(&self) -> bool {
        self.errors.len() == MAX_PER_SEVERITY
    }

    pub fn quoting(self, text: &str) -> Vec<Diagnostic> {
        let last = self.errors.last().filter(|_| self.is_full()).map(|last| {
            let message = format!("checking stopped at the limit of {MAX_PER_SEVERITY} errors");
            Diagnostic::error("too-many-errors", last.at.clone(), message, "fix these, and check again")
        });
        let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
        let mut all = [self.errors, self.notes].concat();
        all.sort_by_key(|finding| (finding.at.line, finding.at.column));
        for finding in &mut all {
            finding.excerpt = mask::excerpt(&lines, finding.at.line);
            finding.message = printable(&mask::credentials(&finding.message));
            finding.help = printable(&finding.help);
        }
        all.extend(last);
        all
    }
}

/// Messages quote keys, which may hold anything.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// "`a`, `b` or `c`".
pub fn alternatives<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    either_of(names.into_iter().map(|name| format!("`{name}`")).collect())
}

pub fn either_of(mut phrases: Vec<String>) -> String {
    let last = phrases.pop().unwrap_or_default();
    if phrases.is_empty() { last } else { format!("{} or {last}", phrases.join(", ")) }
}
