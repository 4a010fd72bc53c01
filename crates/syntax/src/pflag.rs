//! Command lines as Go's pflag reads them, and as Go's own `flag` package does for etcd.

use crate::Location;

/// One word of a command line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Argument {
    pub text: String,
    pub at: Location,
    /// The environment variable whose value gave some or all of the text.
    pub variable: Option<String>,
}

impl Argument {
    pub fn new(text: impl Into<String>, at: Location) -> Self {
        Self { text: text.into(), at, variable: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Long names take two dashes, in which `_` stands for `-`. Flags may follow other arguments.
    Pflag,
    /// Names take one dash or two. The first other argument ends the flags.
    Go,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    /// Takes a value only after `=`.
    Switch,
    /// Without `=`, takes the next argument, whatever that is.
    Value,
    /// Not a known flag: taken to have the next argument as its value unless that starts with a dash.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flag {
    /// Without dashes.
    pub name: String,
    /// `true` for a switch on its own.
    pub value: String,
    pub form: Form,
    /// The word that holds the name.
    pub word: Argument,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `--name=value`
    Joined,
    /// `--name value`
    NextArgument,
    /// `--name`
    Alone,
    /// `--name` at the very end, where it needs a value.
    MissingValue,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CommandLine {
    pub flags: Vec<Flag>,
    /// Arguments that are neither a flag nor a flag's value.
    pub operands: Vec<Argument>,
    /// Those that start with a dash and cannot be a flag, such as `-max-pods` or `---v`.
    pub malformed: Vec<Argument>,
}

impl CommandLine {
    pub fn occurrences<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a Flag> {
        self.flags.iter().filter(move |flag| flag.name == name)
    }

    /// The occurrence that counts, for a flag with a single value.
    pub fn last(&self, name: &str) -> Option<&Flag> {
        self.occurrences(name).next_back()
    }

    /// That occurrence, unless its value is empty.
    pub fn given(&self, name: &str) -> Option<&Flag> {
        self.last(name).filter(|flag| !flag.value.is_empty())
    }
}

/// `arguments` are those after the program's name.
pub fn parse(arguments: &[Argument], dialect: Dialect, arity: impl Fn(&str) -> Arity) -> CommandLine {
    let mut line = CommandLine::default();
    let mut rest = arguments.iter().peekable();
    while let Some(word) = rest.next() {
        if word.text == "--" {
            break;
        }
        let Some(after_dash) = word.text.strip_prefix('-').filter(|text| !text.is_empty()) else {
            line.operands.push(word.clone());
            match dialect {
                Dialect::Pflag => continue,
                Dialect::Go => break,
            }
        };
        let Some((name, joined)) = name_and_value(after_dash, dialect) else {
            line.malformed.push(word.clone());
            continue;
        };
        let next = |next: &Argument| (next.text.clone(), Form::NextArgument);
        let alone = || ("true".to_owned(), Form::Alone);
        let (value, form) = match (joined, arity(&name)) {
            (Some(value), _) => (value.to_owned(), Form::Joined),
            (None, Arity::Switch) => alone(),
            (None, Arity::Value) => rest.next().map_or((String::new(), Form::MissingValue), next),
            (None, Arity::Unknown) => rest.next_if(|next| !next.text.starts_with('-')).map_or_else(alone, next),
        };
        line.flags.push(Flag { name, value, form, word: word.clone() });
    }
    line.operands.extend(rest.cloned());
    line
}

fn name_and_value(after_dash: &str, dialect: Dialect) -> Option<(String, Option<&str>)> {
    let text = match (after_dash.strip_prefix('-'), dialect) {
        (Some(long), _) => long,
        (None, Dialect::Go) => after_dash,
        (None, Dialect::Pflag) => return shorthand(after_dash),
    };
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let name = if dialect == Dialect::Pflag { name.replace('_', "-") } else { name.to_owned() };
    (!name.is_empty() && !text.starts_with('-')).then_some((name, value))
}

/// Kubernetes has two one-letter flags.
fn shorthand(text: &str) -> Option<(String, Option<&str>)> {
    match text.strip_prefix('v') {
        Some("") => Some(("v".into(), None)),
        Some(level) => Some(("v".into(), Some(level.strip_prefix('=').unwrap_or(level)))),
        None => (text == "h").then(|| ("help".into(), None)),
    }
}
