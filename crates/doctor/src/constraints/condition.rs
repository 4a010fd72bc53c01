//! One test of one setting, and how to say that it failed.

use std::collections::BTreeSet;

use kubeplumb_syntax::go;
use serde_json::Value;

use super::formats::{self, Format};
use super::subject::{Lookup, Subject};
use crate::values::{is_zero, items, text};
use crate::wording::{list, show};

pub struct Condition {
    name: &'static str,
    test: Test,
}

/// On a list, `in` and `is` test each item.
pub enum Test {
    /// `set` or `unset`: whether it has a value, given or by default, other than false, zero and nothing.
    Set(bool),
    /// `given` or `absent`: whether it is written at all.
    Given(bool),
    /// `has VALUE` or `lacks VALUE`: whether that is its value, or one of its items.
    Has(bool, &'static str),
    /// `in VALUE ...`
    In(Vec<&'static str>),
    /// `is FORMAT`
    Is(&'static Format),
    /// `<`, `<=`, `>` or `>=`, with a number, a duration or another name.
    Compare(&'static str, &'static str),
    /// `from LEAST MOST`
    From(&'static str, &'static str),
    /// `distinct`: no item is repeated.
    Distinct,
    /// `several`: it has more than one item.
    Several,
    /// `apart-from NAME`: the two share no item.
    ApartFrom(&'static str),
}

impl Condition {
    pub fn parse(condition: &'static str) -> Self {
        let words: Vec<&str> = condition.split(' ').collect();
        let test = match words[1..] {
            [word @ ("set" | "unset")] => Test::Set(word == "set"),
            [word @ ("given" | "absent")] => Test::Given(word == "given"),
            [word @ ("has" | "lacks"), value] => Test::Has(word == "has", value),
            ["in", ..] => Test::In(words[2..].to_vec()),
            ["is", format] => Test::Is(formats::ALL.iter().find(|it| it.name == format).expect(condition)),
            [sign @ ("<" | "<=" | ">" | ">="), other] => Test::Compare(sign, other),
            ["from", least, most] => Test::From(least, most),
            ["distinct"] => Test::Distinct,
            ["several"] => Test::Several,
            ["apart-from", other] => Test::ApartFrom(other),
            _ => unreachable!("`{condition}` is no condition"),
        };
        Self { name: words[0], test }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let other = match self.test {
            Test::Compare(_, other) | Test::ApartFrom(other) if number(other).is_none() => Some(other),
            _ => None,
        };
        [self.name].into_iter().chain(other)
    }

    /// `None` where it cannot be told, or there is no value to test.
    pub fn holds(&self, subject: &Subject) -> Option<bool> {
        let lookup = subject.get(self.name);
        let value = lookup.value()?;
        let amount = || number(&text(&value));
        Some(match &self.test {
            Test::Set(wanted) => is_set(&value) == *wanted,
            Test::Given(wanted) => matches!(lookup, Lookup::Given(_)) == *wanted,
            Test::Has(wanted, item) => items(&value).iter().any(|it| it == item) == *wanted,
            Test::In(_) | Test::Is(_) | Test::Distinct | Test::ApartFrom(_) => self.offender(subject).is_none(),
            Test::Compare(sign, other) => {
                let other = number(other).or_else(|| number(&text(&subject.get(other).value()?)))?;
                let order = amount()?.partial_cmp(&other)?;
                sign.contains('<') && order.is_lt()
                    || sign.contains('>') && order.is_gt()
                    || sign.contains('=') && order.is_eq()
            }
            Test::From(least, most) => (number(least)?..=number(most)?).contains(&amount()?),
            Test::Several => items(&value).iter().flat_map(|item| item.split(',')).count() > 1,
        })
    }

    /// The item for which a test of each item fails.
    fn offender(&self, subject: &Subject) -> Option<String> {
        let of = |name| items(&subject.get(name).value().unwrap_or_default());
        let mut seen = BTreeSet::new();
        of(self.name).into_iter().find(|item| match &self.test {
            Test::In(choices) => !choices.contains(&item.as_str()),
            Test::Is(format) => !(format.accepts)(item),
            Test::Distinct => !seen.insert(item.clone()),
            Test::ApartFrom(other) => of(other).contains(item),
            _ => false,
        })
    }

    /// How things stand, as clauses.
    pub fn facts(&self, subject: &Subject) -> Vec<String> {
        let fact = |name: &'static str| {
            let (lookup, said) = (subject.get(name), subject.spell(name));
            let value = lookup.value().unwrap_or_default();
            let by_default = if matches!(lookup, Lookup::Given(_)) { "" } else { " by default" };
            match (&self.test, self.offender(subject)) {
                _ if name.starts_with("gate.") => format!("{said} is {}", if is_set(&value) { "on" } else { "off" }),
                (Test::Distinct, Some(item)) => format!("{said} has {} twice", show(name, &item)),
                (_, Some(item)) if value.is_array() => format!("{said} has {}", show(name, &item)),
                (Test::Has(_, item), _) if value.is_array() => {
                    format!("{said} {} `{item}`", if items(&value).contains(&(*item).into()) { "has" } else { "lacks" })
                }
                _ if value.is_null() || !is_set(&value) && items(&value).is_empty() => format!("{said} is not set"),
                _ if value.is_object() || value[0].is_object() => format!("{said} is set"),
                _ => format!("{said} is {}{by_default}", show(name, &items(&value).join(","))),
            }
        };
        self.names().map(fact).collect()
    }

    pub fn fix(&self, subject: &Subject) -> String {
        let name = subject.spell(self.name);
        match &self.test {
            Test::Set(on) if self.name.starts_with("gate.") => {
                format!("turn {} {name}", if *on { "on" } else { "off" })
            }
            Test::Set(true) | Test::Given(true) => format!("set {name}"),
            Test::Set(false) | Test::Given(false) => format!("take {name} out"),
            Test::Has(true, item) => format!("give {name} `{item}`"),
            Test::Has(false, item) => format!("take `{item}` out of {name}"),
            Test::In(choices) if choices.len() == 1 => format!("write `{}`", choices[0]),
            Test::In(choices) => format!("its choices are {}", list(choices)),
            Test::Is(format) => format!("write {}", format.wanted),
            Test::Compare(sign, other) => {
                let words = [("<", "less than"), ("<=", "at most"), (">", "more than"), (">=", "at least")];
                let word = words.into_iter().find(|(known, _)| known == sign).unwrap_or_default().1;
                format!("make {name} {word} {other}")
            }
            Test::From(least, most) => format!("keep {name} between {least} and {most}"),
            Test::Distinct => "name it once".into(),
            Test::Several => format!("add to {name}"),
            Test::ApartFrom(_) => "take it out of one of them".into(),
        }
    }
}

fn is_set(value: &Value) -> bool {
    !is_zero(value) && *value != false
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| go::duration(text))
}
