//! Reads a value in the form that a translation needs, and reports one that has another.

use serde_json::Value;

use super::{Draft, Topic};
use crate::data::{Data, Kind, Origin, Unknown};
use crate::secrets::holds_secret;

impl Draft {
    pub(super) fn scalar(&mut self, data: &Data) -> Option<Value> {
        self.text(data)
            .map(|text| if matches!(data.kind, Kind::Bool(_) | Kind::Int(_)) { data.to_json() } else { text.into() })
    }

    /// A scalar that is safe to copy. Anything else is reported.
    pub fn text(&mut self, data: &Data) -> Option<String> {
        self.text_about(&data.origin.to_string(), data)
    }

    pub fn text_about(&mut self, subject: &str, data: &Data) -> Option<String> {
        match (&data.kind, data.text()) {
            (_, Some(text)) if !holds_secret(&text) => return Some(text.trim().into()),
            (_, Some(_)) => self.unknown(subject, &Unknown::Secret, &data.origin),
            (Kind::Unknown(cause), _) => self.unknown(subject, cause, &data.origin),
            _ if data.is_empty() => self.note(Topic::UNSET, &data.origin),
            _ => self.misshapen(data, "a single value"),
        }
        None
    }

    pub fn count(&mut self, data: &Data) -> Option<u32> {
        data.count().or_else(|| {
            self.misshapen(data, "a whole number");
            None
        })
    }

    pub fn switch(&mut self, data: &Data) -> Option<bool> {
        data.is_on().or_else(|| {
            self.misshapen(data, "true or false");
            None
        })
    }

    /// A list, or text with commas or spaces between its items.
    pub fn words<'a>(&mut self, data: &'a Data) -> Vec<(String, &'a Origin)> {
        let mut words = Vec::new();
        for item in data.items() {
            let text = self.text(item).unwrap_or_default();
            words
                .extend(text.split([',', ' ']).filter(|it| !it.is_empty()).map(|word| (word.to_owned(), &item.origin)));
        }
        words
    }

    /// A map's entries. Anything else is reported.
    pub fn entries<'a>(&mut self, data: &'a Data) -> &'a [(String, Data)] {
        if !data.is_map() && !data.is_empty() {
            self.misshapen(data, "a map");
        }
        data.entries()
    }
}
