//! Text that remembers where each character was written, through unquoting and joined lines.

use std::fmt;

use crate::Location;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    pub character: char,
    line: u32,
    column: u32,
}

impl Mark {
    /// Another character in the same place, as an escape gives.
    #[must_use]
    pub fn becoming(self, character: char) -> Self {
        Self { character, ..self }
    }

    pub fn at(self, file: &str) -> Location {
        Location { file: file.to_owned(), line: self.line as usize, column: self.column as usize, width: 0 }
    }
}

/// Each character of a file with its place.
pub fn marks(text: &str) -> impl Iterator<Item = Mark> {
    text.chars().scan((1, 1), |(line, column), character| {
        let mark = Mark { character, line: *line, column: *column };
        (*line, *column) = if character == '\n' { (*line + 1, 1) } else { (*line, *column + 1) };
        Some(mark)
    })
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Traced {
    /// Stands for the text when it is empty.
    pub start: Location,
    pub marks: Vec<Mark>,
}

impl Traced {
    pub fn empty(start: Location) -> Self {
        Self { start, marks: Vec::new() }
    }

    /// Text whose characters have no place of their own.
    pub fn written_at(text: &str, start: Location) -> Self {
        let (line, column) = (start.line as u32, start.column as u32);
        Self { marks: text.chars().map(|character| Mark { character, line, column }).collect(), start }
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// The part of the text that is on its first line.
    pub fn at(&self) -> Location {
        let Some(first) = self.marks.first() else { return self.start.clone() };
        let last = self.marks.iter().rfind(|mark| mark.line == first.line).unwrap_or(first);
        let width = last.column.saturating_sub(first.column) as usize;
        Location { width: if width == 0 && self.marks.len() > 1 { 0 } else { width + 1 }, ..first.at(&self.start.file) }
    }

    pub fn split_once(&self, separator: char) -> Option<(Self, Self)> {
        let index = self.marks.iter().position(|mark| mark.character == separator)?;
        let start = self.marks[index].at(&self.start.file);
        let part = |marks: &[Mark]| Self { start: start.clone(), marks: marks.to_vec() };
        Some((part(&self.marks[..index]), part(&self.marks[index + 1..])))
    }

    /// Without ASCII blanks at either end.
    #[must_use]
    pub fn trimmed(mut self) -> Self {
        let is_text = |mark: &Mark| !is_blank(mark.character);
        self.marks.truncate(self.marks.iter().rposition(is_text).map_or(0, |last| last + 1));
        self.marks.drain(..self.marks.iter().position(is_text).unwrap_or(0));
        self
    }
}

pub(crate) fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | '\r')
}

impl fmt::Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.marks.iter().map(|mark| mark.character).collect::<String>())
    }
}
