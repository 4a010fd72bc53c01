//! Compares values that were written in different places.

use kubeplumb_syntax::go;
use serde_json::Value;

/// A flag's text and a file's typed value can mean the same, as can `90m` and `1h30m`.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => {
            let (a, b) = (text(a), text(b));
            a == b || [go::duration, go::quantity].iter().any(|parse| parse(&a).is_some_and(|a| Some(a) == parse(&b)))
        }
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// What kubeadm writes for a field that nobody set.
pub fn is_placeholder(value: &Value) -> bool {
    matches!(text(value).as_str(), "null" | "" | "0" | "0s" | "[]" | "{}")
}

/// Of a list, or of any other value as a list of one. Empty ones are left out.
pub fn items(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter(|item| !item.is_null()).map(text).filter(|item| !item.is_empty()).collect()
}

/// As `is_placeholder`, but the text "0" is a value: it may name a CPU.
pub fn is_zero(value: &Value) -> bool {
    is_placeholder(value) && *value != "0"
}
