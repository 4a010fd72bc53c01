//! What a node was seen to do.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Reader;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Holds,
    Differs,
    /// It could not be observed, which never passes.
    Unknown,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Holds => "holds",
            Self::Differs => "differs",
            Self::Unknown => "unknown",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub declared: Value,
    pub observed: Value,
    pub verdict: Verdict,
    /// Its grade and source, or why there is none.
    pub evidence: String,
}

impl Observation {
    pub fn unknown(declared: &Value, why: impl Into<String>) -> Self {
        Self { declared: declared.clone(), observed: Value::Null, verdict: Verdict::Unknown, evidence: why.into() }
    }
}

/// A way in which a node has left its bundle.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    pub kind: DriftKind,
    /// The path of an edited file, or else a setting's name.
    pub subject: String,
    pub message: String,
    /// What a repair would restart.
    pub readers: BTreeSet<Reader>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DriftKind {
    /// A managed file or a sysctl was changed by hand. Undoing that needs consent.
    Edited,
    /// A file that kubeplumb does not own overrides a setting. Only its owner can undo that.
    Shadowed,
    /// The files are right, and a process runs without them.
    Stale,
}

/// What a release lets one node do once: mend its drift, or reboot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repair {
    /// The subjects of the hand edits to undo.
    pub overwrite: BTreeSet<String>,
    pub restart: BTreeSet<Reader>,
    /// The ID of the boot to leave. A node that has left it already does not reboot again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reboot: Option<String>,
}

impl Repair {
    /// `None` when nothing in the drift is kubeplumb's to mend.
    pub fn of(drift: &[Drift]) -> Option<Self> {
        let is_shadowed =
            |subject: &str| drift.iter().any(|other| other.kind == DriftKind::Shadowed && other.subject == subject);
        let mut repair = Self::default();
        for item in drift.iter().filter(|item| !is_shadowed(&item.subject)) {
            if item.kind == DriftKind::Edited {
                repair.overwrite.insert(item.subject.clone());
            }
            repair.restart.extend(item.readers.iter().cloned());
        }
        Reader::add_dependants(&mut repair.restart);
        (repair != Self::default()).then_some(repair)
    }
}
