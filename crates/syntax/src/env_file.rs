//! Environment files as systemd reads them, which is not as a shell does.

use std::iter::Peekable;

use crate::Location;
use crate::traced::{Mark, Traced, is_blank, marks};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct EnvFile {
    /// Includes those whose name is not valid, which systemd drops.
    pub assignments: Vec<Assignment>,
    /// Lines with no `=`.
    pub strays: Vec<Traced>,
    /// Lines that follow a comment which ends in a backslash. Before systemd 254 they are part of it.
    pub swallowed: Vec<Traced>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub name: String,
    pub at: Location,
    pub value: Traced,
    /// The value took the rest of the file.
    pub unclosed_quote: bool,
    /// Where the value goes on outside quotes, in which a `#` looks like a comment.
    pub unquoted_from: Option<usize>,
}

pub fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn parse(file: &str, text: &str) -> EnvFile {
    let mut parsed = EnvFile::default();
    let mut input = marks(text).peekable();
    while let Some(first) = input.find(|mark| !is_blank(mark.character)) {
        if matches!(first.character, '#' | ';') {
            parsed.swallowed.extend(comment(file, &mut input));
            continue;
        }
        let mut name = Traced { start: first.at(file), marks: vec![first] };
        name.marks.extend(std::iter::from_fn(|| input.next_if(|mark| mark.character != '=' && !ends_line(mark))));
        let name = name.trimmed();
        match input.next().filter(|mark| mark.character == '=') {
            Some(_) => parsed.assignments.push(assignment(&name, &mut input)),
            None => parsed.strays.push(name),
        }
    }
    parsed
}

fn ends_line(mark: &Mark) -> bool {
    matches!(mark.character, '\n' | '\r')
}

fn comment(file: &str, input: &mut impl Iterator<Item = Mark>) -> Vec<Traced> {
    let mut continued: Vec<Traced> = Vec::new();
    while let Some(mark) = input.next().filter(|mark| !ends_line(mark)) {
        if mark.character != '\\' {
            continued.last_mut().into_iter().for_each(|line| line.marks.push(mark));
        } else if input.next().is_some_and(|next| next.character == '\n') {
            continued.push(Traced::empty(mark.at(file)));
        }
    }
    let is_comment = |line: &Traced| line.marks.first().is_none_or(|mark| matches!(mark.character, '#' | ';'));
    continued.into_iter().map(Traced::trimmed).filter(|line| !is_comment(line)).collect()
}

fn assignment(name: &Traced, input: &mut Peekable<impl Iterator<Item = Mark>>) -> Assignment {
    let mut value = Traced::empty(name.at());
    let (mut unclosed_quote, mut unquoted_from) = (false, None);
    while let Some(mark) = input.next_if(|mark| !ends_line(mark)) {
        match mark.character {
            '"' | '\'' => unclosed_quote = !quoted(mark.character, input, &mut value.marks),
            ' ' | '\t' => {}
            _ => {
                unquoted_from = Some(value.marks.len());
                unquoted(&mut [mark].into_iter().chain(&mut *input), &mut value.marks);
                break;
            }
        }
    }
    Assignment { name: name.to_string(), at: name.at(), value, unclosed_quote, unquoted_from }
}

/// Whether the quote was closed.
fn quoted(quote: char, input: &mut impl Iterator<Item = Mark>, value: &mut Vec<Mark>) -> bool {
    while let Some(mark) = input.next() {
        match mark.character {
            c if c == quote => return true,
            '\\' if quote == '"' => match input.next() {
                Some(next) if "\"\\`$".contains(next.character) => value.push(next),
                Some(next) if next.character != '\n' => value.extend([mark, next]),
                _ => {}
            },
            _ => value.push(mark),
        }
    }
    false
}

/// From here to the end of the line, quotes are data.
fn unquoted(input: &mut impl Iterator<Item = Mark>, value: &mut Vec<Mark>) {
    let mut keep = value.len();
    while let Some(mark) = input.next().filter(|mark| !ends_line(mark)) {
        match mark.character {
            '\\' => value.extend(input.next().filter(|next| !ends_line(next))),
            _ => value.push(mark),
        }
        if !is_blank(mark.character) {
            keep = value.len();
        }
    }
    value.truncate(keep);
}
