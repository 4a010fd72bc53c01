//! Says once what is true of many nodes. JSON output lists them all.

use std::collections::BTreeMap;

/// With more than this that are alike, the first stands for all.
const LISTED: usize = 10;

/// Keeps the order, and gives with each item how many others it stands for.
pub fn fold<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<(T, usize)> {
    let items: Vec<T> = items.into_iter().collect();
    let mut counts = BTreeMap::new();
    items.iter().for_each(|item| *counts.entry(key(item)).or_insert(0) += 1);
    let keep = |item: T| match *counts.get(&key(&item))? {
        0..=LISTED => Some((item, 0)),
        _ => counts.remove(&key(&item)).map(|count| (item, count - 1)),
    };
    items.into_iter().filter_map(keep).collect()
}

pub fn nodes(first: &str, others: usize) -> String {
    if others == 0 { first.into() } else { format!("{first} and {others} more") }
}

/// For lines of the form `NODE: TEXT`. Numbers in the text, such as process IDs, may differ.
pub fn lines(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let text =
        |line: &String| line.split_once(": ").map_or(line.as_str(), |(_, text)| text).replace(char::is_numeric, "");
    let folded = fold(lines, text).into_iter().map(|(line, others)| match line.split_once(": ") {
        Some((node, text)) => format!("{}: {text}", nodes(node, others)),
        None => line,
    });
    folded.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_are_said_once_and_a_few_each() {
        let many = (1..=11).map(|n| format!("w{n}: stale (pid {n}00)"));
        let all = ["a: down".to_owned()].into_iter().chain(many).chain(["b: down".into()]);
        assert_eq!(super::lines(all), ["a: down", "w1 and 10 more: stale (pid 100)", "b: down"]);
    }
}
