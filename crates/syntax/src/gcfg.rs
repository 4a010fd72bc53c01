//! The INI dialect of cloud configuration files, as gopkg.in/gcfg.v1 reads it.

use crate::Location;
use crate::traced::{Mark, marks};

/// What was read before the first error, at which gcfg gives up.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub sections: Vec<Section>,
    pub error: Option<(Problem, Location)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Section {
    pub name: String,
    pub subsection: Option<String>,
    pub at: Location,
    pub variables: Vec<Variable>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Variable {
    pub name: String,
    pub at: Location,
    /// `None` for a name with no `=`.
    pub value: Option<String>,
    /// The value with its quotes and escapes.
    pub written: String,
    /// A `#` or `;` ended the value with no blank before it.
    pub touches_comment: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Problem {
    ByteOrderMark,
    NotText,
    BadHeader,
    /// This and the rest hold the key's name, as far as it looks like one.
    OutsideSection(String),
    BadName(String),
    NoEqualsSign(String),
    UnclosedQuote(String),
    Backslash(String),
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A value as it must be written to be read back whole. No quoting can hold a carriage return or a NUL.
pub fn quote(value: &str) -> String {
    if matches!(value, "true" | "false") {
        return value.into();
    }
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\t', "\\t");
    format!("\"{escaped}\"")
}

pub fn parse(file: &str, text: &str) -> Config {
    let all: Vec<Mark> = marks(text).collect();
    let mut config = Config::default();
    let mut input = Input(&all);
    if let Some(mark) = all.iter().find(|mark| matches!(mark.character, '\0' | '\u{fffd}')) {
        config.error = Some((Problem::NotText, mark.at(file)));
    }
    while config.error.is_none() {
        input.take_while(|c| is_blank(c) || c == '\n');
        let Some(first) = input.0.first() else { break };
        let at = first.at(file);
        let read = match first.character {
            '#' | ';' => Ok(()),
            '\u{feff}' => Err(Problem::ByteOrderMark),
            '[' => input.header(&at).map(|section| config.sections.push(section)).ok_or(Problem::BadHeader),
            _ => input.variable(&at).and_then(|variable| match config.sections.last_mut() {
                Some(section) => {
                    section.variables.push(variable);
                    Ok(())
                }
                None => Err(Problem::OutsideSection(variable.name)),
            }),
        };
        config.error = read.err().map(|problem| (problem, at));
        input.take_while(|c| c != '\n');
    }
    config
}

fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\r')
}

struct Input<'a>(&'a [Mark]);

impl Input<'_> {
    fn peek(&self) -> Option<char> {
        self.0.first().map(|mark| mark.character)
    }

    fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let character = self.peek().filter(|&c| wanted(c))?;
        self.0 = &self.0[1..];
        Some(character)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.take_if(&wanted)).collect()
    }

    fn at_line_end(&mut self) -> bool {
        self.take_while(is_blank);
        matches!(self.peek(), None | Some('\n' | '#' | ';'))
    }

    /// Also takes `_` and `.`, so that a message can give the whole name.
    fn name(&mut self) -> Result<String, String> {
        let name = self.take_while(|c| c.is_alphanumeric() || "-_.".contains(c));
        if name.starts_with(char::is_alphabetic) && !name.contains(['_', '.']) { Ok(name) } else { Err(name) }
    }

    fn header(&mut self, at: &Location) -> Option<Section> {
        self.take_if(|c| c == '[')?;
        self.take_while(is_blank);
        let name = self.name().ok()?;
        self.take_while(is_blank);
        let mut subsection = None;
        if self.take_if(|c| c == '"').is_some() {
            let mut text = String::new();
            while self.take_if(|c| c == '"').is_none() {
                let escaped = self.take_if(|c| c == '\\').is_some();
                text.push(self.take_if(|c| if escaped { matches!(c, '"' | '\\') } else { c != '\n' })?);
            }
            subsection = Some(Some(text).filter(|text| !text.is_empty())?);
            self.take_while(is_blank);
        }
        self.take_if(|c| c == ']')?;
        self.at_line_end().then(|| Section { name, subsection, at: at.clone(), variables: Vec::new() })
    }

    fn variable(&mut self, at: &Location) -> Result<Variable, Problem> {
        let name = self.name().map_err(Problem::BadName)?;
        let at = Location { width: name.chars().count(), ..at.clone() };
        if self.at_line_end() {
            return Ok(Variable { name, at, value: None, written: String::new(), touches_comment: false });
        }
        self.take_if(|c| c == '=').ok_or_else(|| Problem::NoEqualsSign(name.clone()))?;
        self.take_while(is_blank);
        let start = self.0;
        let value = self.value().map_err(|problem| problem(name.clone()))?;
        let written: String = start[..start.len() - self.0.len()].iter().map(|mark| mark.character).collect();
        let touches_comment = matches!(self.peek(), Some('#' | ';')) && !written.ends_with(is_blank);
        let written = written.trim_end_matches(is_blank).to_owned();
        Ok(Variable { name, at, value: Some(value), written, touches_comment })
    }

    fn value(&mut self) -> Result<String, fn(String) -> Problem> {
        let (mut value, mut keep, mut quoted) = (String::new(), 0, false);
        while let Some(character) = self.take_if(|c| c != '\n' && (quoted || !matches!(c, '#' | ';'))) {
            match character {
                '"' => quoted = !quoted,
                '\r' => {}
                '\\' => {
                    self.take_if(|c| c == '\r' && !quoted);
                    match (self.take_if(|_| true), quoted) {
                        (Some('\n'), false) => {}
                        (Some('"'), _) => value.push('"'),
                        (Some('\\'), true) => value.push('\\'),
                        (Some('n'), true) => value.push('\n'),
                        (Some('t'), true) => value.push('\t'),
                        _ => return Err(Problem::Backslash),
                    }
                }
                _ => value.push(character),
            }
            if quoted || !is_blank(character) {
                keep = value.len();
            }
        }
        value.truncate(keep);
        if quoted { Err(Problem::UnclosedQuote) } else { Ok(value) }
    }
}
