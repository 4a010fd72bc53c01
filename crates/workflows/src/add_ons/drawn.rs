//! Keeps the passwords and keys that a chart drew at random before, since data may depend on them.
//!
//! They are the values in which two renderings differ.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_protocol::add_on::{is_secret, title};
use kubeplumb_syntax::Location;
use serde_json::Value;

use super::refusal;

const PEM: &str = "-----BEGIN";

/// What one rendering has drawn, decoded.
#[derive(Default)]
struct Drawn {
    /// The earlier values have taken their places.
    discarded: Vec<String>,
    new: Vec<String>,
}

/// Of `earlier` objects with one title, the first counts.
pub fn render_after(earlier: &[&Value], render: impl Fn() -> Result<Vec<Value>>, at: &Location) -> Result<Vec<Value>> {
    let mut objects = render()?;
    if earlier.is_empty() {
        return Ok(objects);
    }
    let (again, mut drawn) = (render()?, Drawn::default());
    for object in &mut objects {
        let name = title(object);
        let Some(again) = again.iter().find(|it| title(it) == name) else { continue };
        drawn.keep(
            is_secret(object),
            object,
            again,
            earlier.iter().find(|it| title(it) == name).unwrap_or(&&Value::Null),
        );
    }
    let (Drawn { discarded, new }, text) = (drawn, serde_json::to_string(&objects)?);
    let is_repeated = |old: &String| old.len() > 5 && (text.contains(old) || new.iter().any(|it| it.contains(old)));
    // The rest of such a value may be meant to change.
    let is_partly_drawn = |old: &String| !old.starts_with(PEM) && old.trim().contains([' ', '\n', ':', '@']);
    let cause = match () {
        () if discarded.iter().any(|old| is_repeated(old) || is_partly_drawn(old)) => {
            "a password that it also uses inside another value"
        }
        () if [&discarded, &new].iter().all(|all| all.iter().any(|it| it.starts_with(PEM))) => {
            "a certificate beside the ones that it drew before"
        }
        () => return Ok(objects),
    };
    Err(refusal(
        at,
        format!("the chart draws {cause}, and they would no longer match"),
        "have it take them from a Secret of your own, with the present values",
    ))?
}

impl Drawn {
    fn keep(&mut self, is_drawable: bool, new: &mut Value, again: &Value, earlier: &Value) {
        match new {
            _ if new == again => {}
            Value::Object(fields) => fields.iter_mut().for_each(|(key, it)| {
                self.keep(is_drawable && key != "metadata" || key == "caBundle", it, &again[key], &earlier[key]);
            }),
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(at, it)| self.keep(is_drawable, it, &again[at], &earlier[at]))
            }
            Value::String(encoded) if is_drawable => {
                let text = String::from_utf8_lossy(&BASE64_STANDARD.decode(&encoded).unwrap_or_default()).into_owned();
                if earlier.is_null() {
                    return self.new.push(text);
                }
                self.discarded.push(text);
                *new = earlier.clone();
            }
            _ => {}
        }
    }
}

#[test]
fn what_was_drawn_stays_unless_something_new_would_not_match_it() {
    use serde_json::json;

    let secret = |name: &str, text: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"key": BASE64_STANDARD.encode(text)}});
    let after = |start: &str, second: &dyn Fn(&str) -> Value| {
        let count = std::cell::Cell::new(0);
        let render = || {
            let drawn = format!("{start}-{}", count.replace(count.get() + 1));
            Ok(vec![secret("a", &drawn), second(&drawn)])
        };
        render_after(&[&secret("a", "old")], render, &Location::line("", 1)).ok()
    };
    let objects = after("password", &|drawn| secret("b", &drawn.to_uppercase())).unwrap();
    assert_eq!(objects, [secret("a", "old"), secret("b", "PASSWORD-0")]);
    assert_eq!(after("password", &|drawn| secret("b", &format!("user:{drawn}@host"))), None);
    assert_eq!(after("password", &|drawn| json!({"kind": "ConfigMap", "data": {"password": drawn}})), None);
    assert_eq!(after("user:password", &|_| json!({})), None);
    assert_eq!(after(PEM, &|drawn| secret("b", &drawn.replace("N-", "N-leaf"))), None);
}
