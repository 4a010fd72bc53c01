//! Specs from openshift-ansible inventories and Magnum clusters.
//!
//! Every value that is read has an `Origin`. A translation can only put a value in the `Draft`, or report it, by
//! citing that origin, and whatever no one cited becomes a finding at the end. So a setting that a translation does
//! not know, or forgets, is still reported. What a spec may hold is asked of the spec's own checks.

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($text:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("it is a constant"));
        &*COMPILED
    }};
}

pub mod ansible;
mod data;
mod draft;
mod flags;
mod input;
pub mod magnum;
pub mod openshift;
mod proxy;
mod secrets;
mod words;

use kubeplumb_syntax::{Diagnostic, Location};

/// What the user knows and the input does not.
#[derive(Debug, Clone, Default)]
pub struct Given {
    pub name: Option<String>,
    pub kubernetes: Option<String>,
    pub ssh_config: Option<String>,
    /// Finds the faults that show only once a spec is rendered.
    pub render: Option<fn(&kubeplumb_spec::Spec) -> Vec<Diagnostic>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Imported {
    pub spec: String,
    /// Warnings, then notes. None has an excerpt, since any line may hold a secret.
    pub findings: Vec<Diagnostic>,
}

/// Why the input cannot be read.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal(pub Vec<Diagnostic>);

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    fn new(rule: &'static str, at: &Location, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self(vec![Diagnostic::error(rule, at.clone(), printable(&message.into()), help)])
    }

    fn malformed(at: &Location, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::new("malformed-input", at, message, help)
    }

    fn past_limit(at: &Location, message: impl Into<String>) -> Self {
        Self::new("input-limit", at, message, "make it smaller; docs/migrating.md lists the limits")
    }
}

/// Messages and comments quote names, which may hold anything.
fn printable(text: &str) -> String {
    let is_hidden = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}');
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
