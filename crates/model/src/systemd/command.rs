//! `ExecStart=`, and how variables expand in it.

use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::Argument;
use kubeplumb_syntax::traced::Traced;
use kubeplumb_syntax::unit::Directive;
use kubeplumb_syntax::words::{self, Broken, Dialect};

use super::{Environment, Specifiers, Variable};

/// Linux refuses a longer command line.
const MAX_CHARACTERS: usize = 2 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct Command {
    pub at: Location,
    /// The program first, without its prefixes.
    pub words: Vec<Traced>,
    /// False with the `:` prefix.
    pub expands: bool,
    /// The empty `ExecStart=` that discards it.
    pub cleared_by: Option<Location>,
    pub unclosed_quote: Option<Location>,
    pub unknown_specifier: Option<(char, Location)>,
}

/// A use of a variable in a command.
#[derive(Debug, Clone, PartialEq)]
pub struct Reference {
    pub name: String,
    pub at: Location,
    /// `${NAME}`, which is never split into words.
    pub braced: bool,
}

pub(super) fn read(directives: &[&Directive], specifiers: &Specifiers) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    for directive in directives.iter().filter(|directive| directive.key == "ExecStart") {
        if directive.value.is_empty() {
            for command in commands.iter_mut().rev().take_while(|command| command.cleared_by.is_none()) {
                command.cleared_by = Some(directive.at.clone());
            }
            continue;
        }
        let (words, broken) = words::split(&directive.value, Dialect::Command);
        let parts = words.split(|word| word.bare && word.text.to_string() == ";");
        for part in parts.filter(|part| !part.is_empty() || broken.is_some()) {
            let mut command = Command::new(directive.at.clone(), part, specifiers);
            if let Some(Broken::UnclosedQuote(at)) = &broken {
                command.unclosed_quote = Some(at.clone());
            }
            commands.push(command);
        }
    }
    commands
}

impl Command {
    fn new(at: Location, written: &[words::Word], specifiers: &Specifiers) -> Self {
        let (mut words, mut unknown_specifier) = (Vec::new(), None);
        for word in written.iter().map(|word| &word.text) {
            let mut word = specifiers.expand(word).unwrap_or_else(|letter| {
                unknown_specifier.get_or_insert((letter, word.at()));
                word.clone()
            });
            if word.to_string() == "\\;" {
                word.marks.remove(0);
            }
            words.push(word);
        }
        let mut prefixes = String::new();
        if let Some(program) = words.first_mut() {
            prefixes = program.to_string().chars().take_while(|&c| "-@:+!".contains(c)).collect();
            program.marks.drain(..prefixes.len());
        }
        // After `@`, the second word is only the name that the process shows.
        if prefixes.contains('@') && words.len() > 1 {
            words.remove(1);
        }
        let expands = !prefixes.contains(':');
        Self { at, words, expands, cleared_by: None, unclosed_quote: None, unknown_specifier }
    }

    pub fn expand(&self, environment: &Environment) -> Vec<Argument> {
        let mut arguments = Vec::new();
        let mut budget = MAX_CHARACTERS;
        for word in &self.words {
            let mut value_of = |name: &str| {
                let variable = environment.get(name)?;
                budget = budget.checked_sub(variable.value.marks.len())?;
                Some(variable)
            };
            let text = word.to_string();
            match whole_variable(&text) {
                _ if !self.expands => arguments.push(Argument::new(text, word.at())),
                Some(name) => arguments.extend(value_of(name).into_iter().flat_map(Variable::arguments)),
                None => arguments.push(substitute(&text, word.at(), value_of)),
            }
        }
        arguments
    }

    pub fn references(&self) -> Vec<Reference> {
        let mut references = Vec::new();
        for word in self.words.iter().filter(|_| self.expands) {
            let text = word.to_string();
            let mut note = |name: &str, braced| references.push(Reference { name: name.into(), at: word.at(), braced });
            match whole_variable(&text) {
                Some(name) => note(name, false),
                None => drop(substitute(&text, word.at(), |name| {
                    note(name, true);
                    None
                })),
            }
        }
        references
    }
}

impl Variable {
    pub fn arguments(&self) -> Vec<Argument> {
        let argument =
            |word: Traced| Argument { text: word.to_string(), at: word.at(), variable: Some(self.name.clone()) };
        self.words().into_iter().map(argument).collect()
    }
}

/// All that follows a leading `$` is taken for the name, valid or not.
fn whole_variable(word: &str) -> Option<&str> {
    word.strip_prefix('$').filter(|name| !name.starts_with(['{', '$']))
}

/// Replaces `${NAME}` and `$$`. `$NAME` inside a word, and the shell's `${NAME:-x}`, stay as they are.
fn substitute<'a>(word: &str, at: Location, mut value_of: impl FnMut(&str) -> Option<&'a Variable>) -> Argument {
    let mut argument = Argument::new("", at);
    let mut rest = word;
    while let Some((before, after)) = rest.split_once('$') {
        argument.text.push_str(before);
        let kept = match after.strip_prefix('{').map(|inner| (inner, inner.find(['}', ':']))) {
            Some((inner, Some(end))) if inner[end..].starts_with('}') => {
                if let Some(variable) = value_of(&inner[..end]) {
                    argument.text.push_str(&variable.value.to_string());
                }
                argument.variable = Some(inner[..end].to_owned());
                rest = &inner[end + 1..];
                continue;
            }
            Some((_, Some(end))) => end + 2,
            Some((_, None)) => after.len(),
            None => 0,
        };
        argument.text.extend(["$", &after[..kept]]);
        rest = if kept == 0 { after.strip_prefix('$').unwrap_or(after) } else { &after[kept..] };
    }
    argument.text.push_str(rest);
    argument
}
