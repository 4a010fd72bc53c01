//! `Environment=` and `EnvironmentFile=`.

use std::collections::HashMap;

use kubeplumb_syntax::env_file::{self, EnvFile, is_valid_name};
use kubeplumb_syntax::traced::Traced;
use kubeplumb_syntax::unit::Directive;
use kubeplumb_syntax::words::{self, Broken, Dialect};
use kubeplumb_syntax::{Location, Sourced};

use crate::files::{Files, glob, means_missing};
use crate::specifiers::Specifiers;

const MAX_FILES: usize = 32;

#[derive(Debug, Clone, Default)]
pub struct Environment {
    /// Every assignment, the overridden ones included. A later one wins, and files come last.
    variables: Vec<Variable>,
    winners: HashMap<String, usize>,
    pub files: Vec<EnvironmentFile>,
    /// The first file past the limit on their number. Neither it nor any later one is read.
    pub cut_at: Option<String>,
    pub rejected: Vec<Rejected>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Variable {
    pub name: String,
    pub value: Traced,
    pub at: Location,
    /// From an `EnvironmentFile=`.
    pub in_file: bool,
}

#[derive(Debug, Clone)]
pub struct EnvironmentFile {
    pub path: String,
    /// The directive that names it.
    pub at: Location,
    pub optional: bool,
    pub missing: bool,
    /// `None` if it is missing or cannot be read.
    pub contents: Option<EnvFile>,
}

/// Something that systemd drops, with no more than a line in its log.
#[derive(Debug, Clone, PartialEq)]
pub enum Rejected {
    /// The rest of the `Environment=` line goes with it.
    Syntax(Broken),
    /// A word that is not `NAME=value`, and the assignment before it on its line.
    NotAnAssignment {
        word: Traced,
        after: Option<String>,
    },
    UnknownSpecifier(Traced),
    RelativePath(Traced),
}

impl Environment {
    pub(crate) fn read(files: &dyn Files, directives: &[&Directive], specifiers: &Specifiers) -> Self {
        let mut environment = Self::default();
        let since_cleared = |key: &str| {
            let of_key = directives.iter().rev().filter(|directive| directive.key == key);
            of_key.take_while(|directive| !directive.value.is_empty()).collect::<Vec<_>>().into_iter().rev()
        };
        for directive in since_cleared("Environment") {
            environment.assign(&directive.value, specifiers);
        }
        for directive in since_cleared("EnvironmentFile") {
            let Ok(written) = specifiers.expand(&directive.value).map(|path| path.to_string()) else { continue };
            let (pattern, optional) = written.strip_prefix('-').map_or((&*written, false), |path| (path, true));
            if !pattern.starts_with('/') {
                environment.rejected.push(Rejected::RelativePath(directive.value.clone()));
                continue;
            }
            for path in glob(files, pattern) {
                if environment.files.len() < MAX_FILES {
                    environment.load_file(files, &path, directive.value.at(), optional);
                } else if environment.cut_at.is_none() && !(optional && files.is_missing(&path)) {
                    // Listed as unread, so that nothing is concluded from a variable's absence.
                    let at = directive.value.at();
                    environment.cut_at = Some(path.clone());
                    environment.files.push(EnvironmentFile { path, at, optional, missing: false, contents: None });
                }
            }
        }
        for directive in since_cleared("UnsetEnvironment") {
            for word in words::split(&directive.value, Dialect::Assignments).0 {
                environment.winners.remove(&word.text.to_string());
            }
        }
        environment
    }

    /// A file that a shell script sources, in which `export` and `A="$A more"` work.
    pub fn sourced(files: &dyn Files, path: &str) -> Self {
        let mut environment = Self::default();
        for assignment in env_file::parse(path, &files.read(path).unwrap_or_default()).assignments {
            let name = assignment.name.strip_prefix("export ").unwrap_or(&assignment.name).to_owned();
            let (mut value, text) = (assignment.value.clone(), assignment.value.to_string());
            let extends = [format!("${name}"), format!("${{{name}}}")].into_iter().find(|own| text.starts_with(own));
            match (extends, environment.winners.get(&name)) {
                (Some(own), Some(&earlier)) => {
                    environment.variables[earlier].value.marks.extend(value.marks.drain(own.chars().count()..));
                }
                _ => environment.set(Variable { name, value, at: assignment.at, in_file: true }),
            }
        }
        environment
    }

    pub fn load_file(&mut self, files: &dyn Files, path: &str, at: Location, optional: bool) {
        let text = files.read(path);
        let missing = text.as_ref().is_err_and(means_missing);
        let contents = text.ok().map(|text| env_file::parse(path, &text));
        for assignment in contents.iter().flat_map(|file| &file.assignments) {
            if is_valid_name(&assignment.name) {
                let (name, value, at) = (assignment.name.clone(), assignment.value.clone(), assignment.at.clone());
                self.set(Variable { name, value, at, in_file: true });
            }
        }
        self.files.push(EnvironmentFile { path: path.to_owned(), at, optional, missing, contents });
    }

    fn assign(&mut self, line: &Traced, specifiers: &Specifiers) {
        let (words, broken) = words::split(line, Dialect::Assignments);
        let mut after = None;
        for word in words.into_iter().map(|word| word.text) {
            match specifiers.expand(&word).map(|word| word.split_once('=')) {
                Ok(Some((name, value))) if is_valid_name(&name.to_string()) => {
                    after = Some(name.to_string());
                    self.set(Variable { name: name.to_string(), value, at: name.at(), in_file: false });
                }
                Ok(_) => self.rejected.push(Rejected::NotAnAssignment { word, after: after.clone() }),
                Err(_) => self.rejected.push(Rejected::UnknownSpecifier(word)),
            }
        }
        self.rejected.extend(broken.map(Rejected::Syntax));
    }

    fn set(&mut self, variable: Variable) {
        self.winners.insert(variable.name.clone(), self.variables.len());
        self.variables.push(variable);
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.winners.get(name).map(|&index| &self.variables[index])
    }

    /// The assignments that count, in the order in which they were read.
    pub fn effective(&self) -> impl Iterator<Item = &Variable> {
        let wins = |(index, variable): &(usize, &Variable)| self.winners.get(&variable.name) == Some(index);
        self.variables.iter().enumerate().filter(wins).map(|(_, variable)| variable)
    }

    /// Each assignment that does not count, with the one that does.
    pub fn overridden(&self) -> impl Iterator<Item = (&Variable, &Variable)> {
        let pairs = self.variables.iter().filter_map(|variable| Some((variable, self.get(&variable.name)?)));
        pairs.filter(|(variable, winner)| variable.at != winner.at)
    }
}

impl Variable {
    pub fn sourced(&self) -> Sourced<String> {
        Sourced { value: self.value.to_string(), at: self.at.clone() }
    }

    /// The value as `$NAME` splits it.
    pub fn words(&self) -> Vec<Traced> {
        words::split(&self.value, Dialect::Variable).0.into_iter().map(|word| word.text).collect()
    }

    /// Whether the value is a piece of a command line.
    pub fn holds_flags(&self) -> bool {
        let value = self.value.to_string();
        let value = value.trim_start_matches(|c: char| c.is_whitespace() || "\"'“”‘’".contains(c));
        value.starts_with("--") || value.starts_with("-v")
    }
}
