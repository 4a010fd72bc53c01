//! Tells a spec from the other files that `check` is given.

use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::yaml;

use crate::sections::cluster::{API_VERSION, KIND};

/// Also true for a spec whose YAML is broken, or whose `apiVersion` or `kind` is wrong or missing.
pub fn looks_like_spec(text: &str) -> bool {
    let documents = yaml::parse("", text);
    let top_level: Vec<(&str, &str)> = match &documents {
        Ok(documents) => (documents.iter().flat_map(yaml::Node::entries))
            .map(|entry| (entry.key.as_str(), entry.value.as_str().unwrap_or_default()))
            .collect(),
        Err(_) => (text.lines().filter_map(|line| line.split_once(':')))
            .filter(|(key, _)| !key.starts_with([' ', '\t']))
            .map(|(key, value)| (bare(key), bare(value.split(" #").next().unwrap_or_default())))
            .collect(),
    };
    let near = |word, name| closest(word, [name]).is_some();
    let signs = top_level.iter().map(|&(key, value)| match key {
        _ if near(key, "apiVersion") && (value.starts_with("kubeplumb") || near(value, API_VERSION)) => 2,
        "kind" => usize::from(near(value, KIND)),
        "kubernetes" | "provider" | "controlPlane" | "nodeGroups" => 1,
        _ => 0,
    });
    signs.sum::<usize>() >= 2
}

fn bare(word: &str) -> &str {
    word.trim_matches([' ', '\t', '"', '\'', '\u{feff}'])
}
