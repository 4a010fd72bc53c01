//! TOML as the same tree that YAML gives, so that one set of checks serves both.

use ::toml::Spanned;
use ::toml::de::{DeTable, DeValue};

use crate::yaml::{Entry, Node, Value};
use crate::{Diagnostic, Location};

/// An error has no excerpt, since only the caller knows whether the file holds secrets.
pub fn parse(file: &str, text: &str) -> Result<Node, Box<Diagnostic>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
    let source = Source { file, text, line_starts };
    match DeTable::parse(text) {
        Ok(table) => Ok(Node { value: source.table(table.get_ref()), at: Location::line(file, 1) }),
        Err(error) => {
            let span = error.span().unwrap_or_default();
            let repeated = text.get(span.clone()).filter(|_| error.message().contains("duplicate"));
            let message = match repeated {
                Some(key) => format!("invalid TOML: `{key}` is defined twice"),
                None => format!("invalid TOML: {}", error.message()),
            };
            let help = "check the quotes and brackets here, and that no key or table is defined twice";
            Err(Box::new(Diagnostic::error("toml-syntax", source.locate(span), message, help)))
        }
    }
}

struct Source<'a> {
    file: &'a str,
    text: &'a str,
    line_starts: Vec<usize>,
}

impl Source<'_> {
    fn locate(&self, span: std::ops::Range<usize>) -> Location {
        let line = self.line_starts.partition_point(|&start| start <= span.start);
        // A column this far out is of no use, and counting to it for each value would be slow.
        let count = |from: usize, to: usize| {
            self.text.get(from..to).filter(|part| part.len() < 1000).map_or(0, |part| part.chars().count())
        };
        let column = count(self.line_starts[line - 1], span.start) + 1;
        Location { file: self.file.to_owned(), line, column, width: count(span.start, span.end) }
    }

    fn table(&self, table: &DeTable) -> Value {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let entries = pairs.into_iter().map(|(key, value)| Entry {
            key: key.get_ref().to_string(),
            key_at: self.locate(key.span()),
            value: self.node(value),
        });
        Value::Map(entries.collect())
    }

    fn node(&self, value: &Spanned<DeValue>) -> Node {
        let plain = |text: String| Value::Scalar { text, plain: true };
        let at = self.locate(value.span());
        let value = match value.get_ref() {
            DeValue::String(text) => Value::Scalar { text: text.to_string(), plain: false },
            DeValue::Integer(number) => plain(number.to_string()),
            DeValue::Float(number) => plain(number.to_string()),
            DeValue::Boolean(on) => plain(on.to_string()),
            DeValue::Datetime(time) => plain(time.to_string()),
            DeValue::Array(items) => Value::List(items.iter().map(|item| self.node(item)).collect()),
            DeValue::Table(table) => self.table(table),
        };
        Node { value, at }
    }
}
