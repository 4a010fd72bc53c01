//! One finding about one place in a file.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use crate::Location;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub rule: &'static str,
    pub severity: Severity,
    #[serde(flatten)]
    pub at: Location,
    /// What is wrong.
    pub message: String,
    /// How to fix it.
    pub help: String,
    /// The line at `at`. Whoever sets it masks any secret in it.
    #[serde(skip)]
    pub excerpt: Option<String>,
}

impl Diagnostic {
    pub fn error(rule: &'static str, at: Location, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { rule, severity: Severity::Error, at, message: message.into(), help: help.into(), excerpt: None }
    }

    #[must_use]
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Takes the excerpt from the file's whole text.
    #[must_use]
    pub fn quoting(self, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let line = text.lines().nth(self.at.line.saturating_sub(1));
        Self { excerpt: line.map(str::to_owned), ..self }
    }

    pub fn render(&self, colour: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let title = level.primary_title(&self.message).id(self.rule);
        let report = match &self.excerpt {
            Some(line) => title.element(
                Snippet::source(line)
                    .line_start(self.at.line)
                    .path(&self.at.file)
                    .annotation(AnnotationKind::Primary.span(self.underline(line))),
            ),
            None => title.element(Origin::path(&self.at.file).line(self.at.line)),
        };
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[report.element(Level::HELP.message(&self.help))])
    }

    fn underline(&self, line: &str) -> std::ops::Range<usize> {
        let offset = |characters| line.char_indices().nth(characters).map_or(line.len(), |(offset, _)| offset);
        let first = self.at.column.saturating_sub(1);
        match self.at.width {
            // The place was in a part of the line that is masked.
            _ if first > line.chars().count() => line.len() - line.trim_start().len()..line.len(),
            0 => offset(first)..line.len(),
            width => offset(first)..offset(first + width),
        }
    }
}
