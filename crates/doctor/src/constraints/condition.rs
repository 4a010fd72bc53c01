//! One test of one setting, and how to say that it failed.

use std::collections::BTreeSet;

use kubeplumb_model::shape::slip_for;
use kubeplumb_syntax::go;
use kubeplumb_syntax::suggest::closest;
use serde_json::Value;

use super::formats::{self, Format};
use super::subject::{Lookup, Subject};
use crate::values::{is_zero, items, text};
use crate::wording::{did_you_mean, list, show};

pub struct Condition {
    name: &'static str,
    test: Test,
}

/// On a list, a test of a value tests each item. A map's items are `KEY=VALUE`.
pub enum Test {
    /// `set` or `unset`: whether it has a value, given or by default, other than false, zero and nothing.
    Set(bool),
    /// `given` or `absent`: whether it is written at all.
    Given(bool),
    /// `has VALUE` or `lacks VALUE`: whether that is its value, or one of its items.
    Has(bool, &'static str),
    /// `in VALUE ...`
    In(Vec<&'static str>),
    /// `outside VALUE ...`
    Outside(Vec<&'static str>),
    /// `names NAME ...`: as `in`, for the part of an item after any `-`, and before any `/` or `=`.
    Names(Vec<&'static str>),
    /// `spells NAME ...`: it is no slip for one of them, though it may be something else.
    Spells(Vec<&'static str>),
    /// `is FORMAT`
    Is(&'static Format),
    /// `some FORMAT`: at least one item has it.
    Any(&'static Format),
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
        let format = |name: &str| formats::ALL.iter().find(|it| it.name == name).expect(condition);
        let test = match words[1..] {
            [word @ ("set" | "unset")] => Test::Set(word == "set"),
            [word @ ("given" | "absent")] => Test::Given(word == "given"),
            [word @ ("has" | "lacks"), value] => Test::Has(word == "has", value),
            ["in", ..] => Test::In(words[2..].to_vec()),
            ["outside", ..] => Test::Outside(words[2..].to_vec()),
            ["names", ..] => Test::Names(words[2..].to_vec()),
            ["spells", ..] => Test::Spells(words[2..].to_vec()),
            ["is", name] => Test::Is(format(name)),
            ["some", name] => Test::Any(format(name)),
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
            Test::Has(wanted, item) => pieces(&value).iter().any(|it| it == item) == *wanted,
            Test::Any(format) => pieces(&value).iter().any(|it| (format.accepts)(it)),
            Test::Compare(sign, other) => {
                let other = number(other).or_else(|| number(&text(&subject.get(other).value()?)))?;
                let order = amount()?.partial_cmp(&other)?;
                sign.contains('<') && order.is_lt()
                    || sign.contains('>') && order.is_gt()
                    || sign.contains('=') && order.is_eq()
            }
            Test::From(least, most) => (number(least)?..=number(most)?).contains(&amount()?),
            Test::Several => pieces(&value).len() > 1,
            _ => self.offender(subject).is_none(),
        })
    }

    /// The item for which a test of each item fails.
    fn offender(&self, subject: &Subject) -> Option<String> {
        let of = |name| match subject.get(name).value().unwrap_or_default() {
            Value::Object(entries) => entries.iter().map(|(key, value)| format!("{key}={}", text(value))).collect(),
            value => items(&value),
        };
        let mut seen = BTreeSet::new();
        of(self.name).into_iter().find(|item| match &self.test {
            Test::In(choices) => !choices.contains(&item.as_str()),
            Test::Outside(refused) => refused.contains(&item.as_str()),
            Test::Names(names) => !names.contains(&name_of(item)),
            Test::Spells(names) => !names.contains(&item.as_str()) && slip_for(item, names.iter().copied()).is_some(),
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
                (Test::Is(format), Some(_)) if format.name == "path" => format!("{said} holds data"),
                (Test::Names(_), Some(item)) => format!("{said} has {}", show(name, name_of(&item))),
                (_, Some(item)) if value.is_array() || value.is_object() => format!("{said} has {}", show(name, &item)),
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
            Test::Any(format) => format!("add {}", format.wanted),
            Test::Outside(_) => "take it out".into(),
            Test::Names(names) | Test::Spells(names) => {
                let meant = closest(name_of(&self.offender(subject).unwrap_or_default()), names.iter().copied());
                did_you_mean(meant, &format!("its choices are {}", list(names)))
            }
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

/// Some lists are one text, with commas.
fn pieces(value: &Value) -> Vec<String> {
    items(value).iter().flat_map(|item| item.split(',')).map(|piece| piece.trim().to_owned()).collect()
}

fn name_of(item: &str) -> &str {
    item.trim_start_matches('-').split(['/', '=']).next().unwrap_or_default()
}

fn is_set(value: &Value) -> bool {
    !is_zero(value) && *value != false
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| go::duration(text))
}
