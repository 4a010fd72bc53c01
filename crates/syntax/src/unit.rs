//! systemd's unit files, line by line.

use crate::Location;
use crate::traced::{Mark, Traced, is_blank, marks};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct UnitFile {
    pub directives: Vec<Directive>,
    pub ignored: Vec<Ignored>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Directive {
    pub section: String,
    pub key: String,
    pub at: Location,
    pub value: Traced,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ignored {
    pub line: Traced,
    pub reason: Reason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    OutsideSection,
    NoEqualsSign,
    /// Nothing after it in the file is read.
    BadHeader,
}

pub fn parse(file: &str, text: &str) -> UnitFile {
    let mut unit = UnitFile::default();
    let mut section = None;
    for line in joined_lines(file, text.strip_prefix('\u{feff}').unwrap_or(text)) {
        let line = line.trimmed();
        let text = line.to_string();
        let reason = if text.is_empty() {
            continue;
        } else if let Some(header) = text.strip_prefix('[') {
            let unsafe_character = |c: char| c.is_ascii_control() || "\"'\\".contains(c);
            if let Some(name) = header.strip_suffix(']').filter(|name| !name.contains(unsafe_character)) {
                section = Some(name.to_owned());
                continue;
            }
            Reason::BadHeader
        } else if let Some(section) = section.clone() {
            if let Some((key, value)) = line.split_once('=') {
                let (key, value) = (key.trimmed(), value.trimmed());
                unit.directives.push(Directive { section, key: key.to_string(), at: key.at(), value });
                continue;
            }
            Reason::NoEqualsSign
        } else {
            Reason::OutsideSection
        };
        unit.ignored.push(Ignored { line, reason });
        if reason == Reason::BadHeader {
            break;
        }
    }
    unit
}

/// Drops comments, even between continued lines, and turns each final backslash into a space.
fn joined_lines(file: &str, text: &str) -> Vec<Traced> {
    let mut all: Vec<Mark> = marks(text).collect();
    all.dedup_by(|next, previous| previous.character == '\r' && next.character == '\n');
    let mut lines = Vec::new();
    let mut open = Traced::empty(Location::line(file, 1));
    for line in all.split(|mark| matches!(mark.character, '\n' | '\r' | '\0')) {
        if matches!(line.iter().map(|mark| mark.character).find(|&c| !is_blank(c)), Some('#' | ';')) {
            continue;
        }
        open.marks.extend(line);
        let backslashes = line.iter().rev().take_while(|mark| mark.character == '\\').count();
        match open.marks.last_mut() {
            Some(last) if backslashes % 2 == 1 => last.character = ' ',
            Some(_) => lines.push(Traced { start: open.start.clone(), marks: std::mem::take(&mut open.marks) }),
            None => {}
        }
    }
    lines.push(open);
    lines
}
