//! Takes out what `check` would refuse, and says why in its words.

use std::collections::BTreeMap;
use std::path::Path;

use kubeplumb_catalog::Catalog;
use kubeplumb_spec::OLDEST_MANAGED_MINOR;
use kubeplumb_syntax::{Diagnostic, Severity};

use super::write::{self, Placeholders};
use super::{Draft, Setting};
use crate::Given;
use crate::data::Origin;

/// A check stops at 500 errors, and taking one setting out can show another's fault.
const MAX_ROUNDS: usize = 12;

impl Draft {
    pub(super) fn vet(&mut self, given: &Given) {
        // The version may itself turn out to be refused, so each is tried until it is known to be set.
        for minor in (OLDEST_MANAGED_MINOR..=*Catalog::minors().end()).rev() {
            let mut unplaced = Vec::new();
            for _ in 0..MAX_ROUNDS {
                let written = write::spec(self, Placeholders::Filled { minor });
                let checked = kubeplumb_spec::parse("", &written.text, Path::new("/"));
                let rendering = checked.spec.zip(given.render).map(|(spec, render)| render(&spec));
                let findings = checked.findings.into_iter().chain(rendering.into_iter().flatten());
                let errors = findings.filter(|finding| finding.severity != Severity::Note);
                let mut refused = BTreeMap::new();
                unplaced.clear();
                for error in errors {
                    match written
                        .lines
                        .get(&error.at.line)
                        .filter(|places| places.len() == 1 || error.rule != "missing-key")
                    {
                        Some(places) => refused.extend(places.iter().map(|&place| (place, error.clone()))),
                        None => unplaced.push(error),
                    }
                }
                if !self.take_out(&refused) {
                    break;
                }
            }
            for Diagnostic { message, help, .. } in unplaced {
                self.warn(
                    "fails-check",
                    &Origin::default_of(""),
                    format!("`check` will refuse the spec: {message}"),
                    &help,
                );
            }
            if self.settings.iter().any(|setting| setting.path == ["kubernetes"] && setting.value.is_some()) {
                return;
            }
        }
    }

    /// Whether anything changed.
    fn take_out(&mut self, refused: &BTreeMap<usize, Diagnostic>) -> bool {
        let mut has_changed = false;
        for (place, setting) in std::mem::take(&mut self.settings).into_iter().enumerate() {
            let Some(error) = refused.get(&place).filter(|_| setting.value.is_some()) else {
                self.settings.push(setting);
                continue;
            };
            has_changed = true;
            let from = setting.from.clone().unwrap_or(Origin::default_of(""));
            let subject = if from.is_default() { format!("`{}`", setting.path.join(".")) } else { from.to_string() };
            let help = match error.help.strip_prefix("remove it") {
                Some(reason) => format!("check whether you rely on it{reason}"),
                None => error.help.clone(),
            };
            self.warn("not-imported", &from, format!("a setting from {subject} is left out: {}", error.message), &help);
            self.settings.extend(setting.need.is_some().then_some(Setting { value: None, ..setting }));
        }
        has_changed
    }
}
