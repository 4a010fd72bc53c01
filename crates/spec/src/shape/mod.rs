//! What may be written where. The checks and the JSON Schema both follow from it, so they agree.

mod check;
mod keys;
mod schema;

use std::collections::BTreeMap;
use std::rc::Rc;

use kubeplumb_syntax::suggest::closest;

pub use check::check;
pub use schema::schema;

use crate::findings::{Problem, alternatives, either_of};
use crate::formats::Format;

#[derive(Clone)]
pub enum Shape {
    Bool,
    /// A boolean that must have this value.
    Fixed(bool, Problem),
    /// A setting that kubeplumb owns, with the values that it can live with.
    Only(&'static [&'static str], Problem),
    Integer {
        min: i64,
        max: i64,
    },
    Float,
    /// Any scalar, as it was written.
    Text(&'static Format),
    Choice(&'static [&'static str]),
    List(Box<Shape>),
    Record(Rc<Record>),
    /// `Name=true,Other=false`, whose names and values are checked as the record's.
    Switches(Rc<Record>),
    /// The first that takes this kind of value. The list must not be empty.
    Either(Vec<Shape>),
    /// Whatever TOML and JSON can both hold.
    Any,
    /// A map for another program, kept exactly as it was written.
    Unread,
    /// A key that is recognised, but may not be set.
    Refused(Problem),
}

impl Shape {
    pub fn list(item: Shape) -> Self {
        Self::List(Box::new(item))
    }

    pub fn one_or_list(item: Shape) -> Self {
        Self::Either(vec![item.clone(), Self::list(item)])
    }

    pub fn map(keys: &'static Format, values: Shape) -> Self {
        Record::new("a key").others(keys, values).into()
    }

    pub fn owned(values: &'static [&'static str], problem: Problem) -> Self {
        if values.is_empty() {
            return Self::Refused(problem);
        }
        let cause = format!("is owned by kubeplumb, and can only be {}", alternatives(values.iter().copied()));
        Self::Only(values, Problem { cause, ..problem })
    }

    /// For "it must be ...".
    fn expected(&self) -> String {
        match self {
            Self::Bool | Self::Fixed(..) => "`true` or `false`".into(),
            Self::Integer { .. } => "a whole number".into(),
            Self::Float => "a number".into(),
            Self::Text(format) => format.what.into(),
            Self::Choice(choices) => alternatives(choices.iter().copied()),
            Self::List(_) => "a list".into(),
            Self::Record(_) | Self::Unread => "a map".into(),
            Self::Switches(_) => "text of the form `Name=true,Other=false`".into(),
            Self::Either(shapes) => {
                let mut phrases: Vec<String> = shapes.iter().map(Self::expected).collect();
                phrases.dedup();
                either_of(phrases)
            }
            Self::Any | Self::Only(..) | Self::Refused(_) => "a value".into(),
        }
    }
}

/// A map, with the keys that it is known to take.
#[derive(Clone)]
pub struct Record {
    /// For "`x` is not ...".
    noun: String,
    keys: BTreeMap<String, Key>,
    others: Others,
    absence: Rc<Absence>,
    /// Keys of which at most one may be set.
    exclusive: &'static [&'static str],
    /// Its name in the schema, for a large record that is used in several places.
    definition: Option<&'static str>,
    /// A setting's name is its path inside its group.
    is_group: bool,
}

/// Why a record lacks a key that is no misspelling.
type Absence = dyn Fn(&str) -> Option<Problem>;

#[derive(Clone)]
struct Key {
    shape: Shape,
    description: Option<&'static str>,
    required: bool,
}

#[derive(Clone)]
enum Others {
    Refused,
    Free(&'static Format, Shape),
    /// They pass with a note, because the version is newer than the catalogs.
    Unchecked(&'static Format, Shape),
}

impl Record {
    pub fn new(noun: &str) -> Self {
        let (keys, others, absence) = (BTreeMap::new(), Others::Refused, Rc::new(|_: &str| None));
        Self { noun: noun.into(), keys, others, absence, exclusive: &[], definition: None, is_group: false }
    }

    pub fn key(self, name: &str, shape: impl Into<Shape>) -> Self {
        self.with(name, Key { shape: shape.into(), description: None, required: false })
    }

    pub fn described(self, name: &str, shape: impl Into<Shape>, description: &'static str) -> Self {
        self.with(name, Key { shape: shape.into(), description: Some(description), required: false })
    }

    pub fn required(self, name: &str, shape: Shape, description: &'static str) -> Self {
        self.with(name, Key { shape, description: Some(description), required: true })
    }

    pub fn refused(self, names: &[&str], problem: &Problem) -> Self {
        names.iter().fold(self, |record, name| record.key(name, Shape::Refused(problem.clone())))
    }

    pub fn others(self, keys: &'static Format, values: Shape) -> Self {
        Self { others: Others::Free(keys, values), ..self }
    }

    pub fn unchecked_if(self, condition: bool, keys: &'static Format, values: Shape) -> Self {
        if condition { Self { others: Others::Unchecked(keys, values), ..self } } else { self }
    }

    pub fn explaining_absence(self, absence: impl Fn(&str) -> Option<Problem> + 'static) -> Self {
        Self { absence: Rc::new(absence), ..self }
    }

    pub fn exclusive(self, exclusive: &'static [&'static str]) -> Self {
        Self { exclusive, ..self }
    }

    pub fn defined_as(self, name: &'static str) -> Self {
        Self { definition: Some(name), ..self }
    }

    pub fn group(self) -> Self {
        Self { is_group: true, ..self }
    }

    fn with(mut self, name: &str, key: Key) -> Self {
        self.keys.insert(name.into(), key);
        self
    }

    fn settable(&self) -> impl Iterator<Item = (&str, &Key)> {
        self.keys.iter().filter(|(_, key)| !matches!(key.shape, Shape::Refused(_))).map(|(name, key)| (&**name, key))
    }
}

impl From<Record> for Shape {
    fn from(record: Record) -> Self {
        Self::Record(Rc::new(record))
    }
}

pub fn not_a_choice(text: &str, choices: &[&str]) -> Problem {
    let choices = choices.iter().copied();
    let help =
        closest(text, choices.clone()).map_or("use one of these".into(), |likely| format!("did you mean `{likely}`?"));
    Problem::invalid(format!("must be {}", alternatives(choices)), help)
}

/// One of the values of `Shape::Only`, as a number or a boolean if it reads as one.
fn typed(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
