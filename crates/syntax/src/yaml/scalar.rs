//! The types of unquoted scalars, by the YAML 1.1 rules that Kubernetes follows.

use crate::go;

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

pub fn integer(text: &str) -> Option<i64> {
    i64::try_from(go::integer(&numeric(text)?)?).ok()
}

pub fn float(text: &str) -> Option<f64> {
    let number: f64 = numeric(text)?.parse().ok()?;
    number.is_finite().then_some(number)
}

fn numeric(text: &str) -> Option<String> {
    text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)).then(|| text.replace('_', ""))
}
