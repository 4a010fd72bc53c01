//! Findings, and the sweep for whatever neither they nor the spec have cited.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_spec::PLACEHOLDER;
use kubeplumb_syntax::{Diagnostic, Severity};

use super::Draft;
use crate::data::{Data, Kind, Origin, Unknown};
use crate::printable;

/// Settings that share a note: its rule, what they are, and what to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(pub &'static str, pub &'static str, pub &'static str);

impl Topic {
    pub const NOTHING_TO_DO: &str = "nothing needs doing";
    pub const OVERRIDDEN: Self = Self("overridden", "another value wins over these", Self::NOTHING_TO_DO);
    pub const UNSET: Self = Self("unset", "these are empty or turned off", Self::NOTHING_TO_DO);
    pub const ALREADY_SO: Self = Self("already-so", "kubeplumb does as these say by itself", Self::NOTHING_TO_DO);
    pub const IMAGE: Self =
        Self("image", "these images were chosen for the old cluster", "docs/clouds.md says what an image needs");
}

#[derive(Clone, Copy)]
pub enum Fate {
    Note(Topic),
    /// What would change, as the end of a sentence about the setting, and what to do.
    Warning(&'static str, &'static str),
}

impl Fate {
    pub const NO_COUNTERPART: Self = Self::Warning("has no counterpart in a spec", "check whether you rely on it");
}

impl Draft {
    pub fn warn(&mut self, rule: &'static str, from: &Origin, message: impl AsRef<str>, help: &str) {
        self.cited.insert(from.clone());
        let at = if from.is_default() { self.start.clone() } else { from.at() };
        let finding = Diagnostic::error(rule, at, printable(message.as_ref()), printable(help));
        self.findings.push(finding.with_severity(Severity::Warning));
    }

    /// `cause` ends a sentence about the setting.
    pub fn leave_out(&mut self, from: &Origin, cause: &str, help: &str) {
        self.warn("not-imported", from, format!("{from} {cause}"), help);
    }

    pub fn note(&mut self, topic: Topic, from: &Origin) {
        if !from.is_default() {
            self.cited.insert(from.clone());
            self.notes.entry(topic).or_default().insert(from.clone());
        }
    }

    /// For a value that is in the spec as part of another: a group's name, a host's port.
    pub fn absorb(&mut self, from: &Origin) {
        self.cited.insert(from.clone());
    }

    pub fn adopt_findings(&mut self, findings: &[Diagnostic]) {
        self.findings.extend_from_slice(findings);
    }

    pub fn misshapen(&mut self, data: &Data, expected: &str) {
        match &data.kind {
            Kind::Unknown(cause) => self.unknown(&data.origin.to_string(), cause, &data.origin),
            _ => self.leave_out(&data.origin, &format!("is not {expected}"), "correct it, and import again"),
        }
    }

    pub fn unknown(&mut self, subject: &str, cause: &Unknown, from: &Origin) {
        let (rule, help) = match cause {
            Unknown::Secret | Unknown::Encrypted => ("secret", "deliver a secret under `files`, with `secretFrom`"),
            Unknown::Fact(_) => ("computed-value", "write a value that suits the group's machines into the spec"),
            _ => ("unknown-value", "write the value into the spec, or give it with `-e` and import again"),
        };
        self.warn(rule, from, format!("{subject} is left out: it {cause}"), help);
    }

    pub(super) fn report_placeholders(&mut self) {
        for setting in self.settings.clone() {
            if let (None, Some(need)) = (setting.value, setting.need) {
                let message =
                    format!("`{}` needs {}, which the input does not give", setting.path.join("."), need.what);
                let help = format!("replace `{PLACEHOLDER}` in the spec with a value such as `{}`", need.example);
                self.warn("placeholder", &setting.from.unwrap_or(Origin::default_of("")), message, &help);
            }
        }
    }

    pub(super) fn account_for(&mut self, data: &Data, fate: &impl Fn(&Data) -> Fate) {
        if self.cited.contains(&data.origin) {
        } else if self.has_cited_part(data) {
            data.children().for_each(|part| self.account_for(part, fate));
        } else if data.is_empty() {
            self.note(Topic::UNSET, &data.origin);
        } else {
            match fate(data) {
                Fate::Note(topic) => self.note(topic, &data.origin),
                Fate::Warning(cause, help) => self.leave_out(&data.origin, cause, help),
            }
        }
    }

    fn has_cited_part(&self, data: &Data) -> bool {
        data.children().any(|part| self.cited.contains(&part.origin) || self.has_cited_part(part))
    }

    pub(super) fn into_findings(mut self) -> Vec<Diagnostic> {
        for (Topic(rule, what, help), origins) in &self.notes {
            let mut by_name: BTreeMap<&str, BTreeSet<(&str, usize)>> = BTreeMap::new();
            for origin in origins {
                by_name.entry(&origin.name).or_default().insert((&origin.file, origin.line));
            }
            let first = origins.first().expect("a topic is added with its first setting").at();
            let place = |(file, line): (&str, usize)| {
                if file == first.file { format!("line {line}") } else { format!("{file}:{line}") }
            };
            let listed = by_name.into_iter().map(|(name, places)| {
                format!("`{name}` ({})", places.into_iter().map(place).collect::<Vec<_>>().join(", "))
            });
            let message = printable(&format!("{what}: {}", listed.collect::<Vec<_>>().join(", ")));
            self.findings.push(Diagnostic::error(rule, first, message, *help).with_severity(Severity::Note));
        }
        self.findings.sort_by(|a, b| (a.severity, &a.at, &a.message).cmp(&(b.severity, &b.at, &b.message)));
        self.findings.dedup();
        self.findings
    }
}
