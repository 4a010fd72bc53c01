//! Host patterns, such as `node[01:10:2].example.com:2222`.

use kubeplumb_syntax::Location;

use super::{MAX_HOSTS, unrendered};
use crate::data::{Data, Kind, Origin};
use crate::{Refusal, Result};

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_PATTERN_BYTES: usize = 1024;

/// The hosts' names, and their port.
pub fn expand(pattern: &str, at: &Location) -> Result<(Vec<String>, Option<Data>)> {
    unrendered::refuse_in_syntax(pattern, at)?;
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Refusal::past_limit(at, format!("a host's name is longer than {MAX_PATTERN_BYTES} bytes")));
    }
    let with_port = pattern!(r"^(?:\[([^\[\]]*:[^\[\]]*:.*|[^:]+)\]|((?:[^:\[\]]|\[[^\]]*\])*)):([0-9]{1,9})$");
    let (mut rest, port) = match with_port.captures(pattern).map(|found| found.extract()) {
        Some((_, [host, port])) => (host, port.parse().ok()),
        None => (pattern, None),
    };
    if !pattern!(r"^[\w.:@%\[\]-]*[\w.\]-]$|::$").is_match(rest) || pattern!("^---$|:.*@").is_match(rest) {
        let help = "start the line with a host, as in `node1.example.com key=value`, or move it under `[GROUP:vars]`";
        return Err(Refusal::malformed(at, "this is no host's name", help));
    }

    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let (range, tail) = tail.split_once(']').unwrap_or_default();
        let Some(steps) = steps(range) else {
            let help = "write it as `[1:3]`, `[01:10]`, `[a:c]` or `[0:8:2]`, with the smaller end first";
            return Err(Refusal::malformed(at, "this range of hosts is not valid", help));
        };
        if names.len() * steps.len() > MAX_HOSTS {
            return Err(Refusal::past_limit(at, format!("this range has more than {MAX_HOSTS} hosts")));
        }
        names = names.iter().flat_map(|name| steps.iter().map(move |step| format!("{name}{head}{step}"))).collect();
        rest = tail;
    }
    let port = port.map(|port| Data::new(Kind::Int(port), &Origin::new(at, "ansible_port")));
    Ok((names.into_iter().map(|name| name + rest).collect(), port))
}

/// Stops one past the limit.
fn steps(range: &str) -> Option<Vec<String>> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|&step| step > 0)?),
        _ => return None,
    };
    let letter = |end: &str| LETTERS.find(end).filter(|_| end.len() == 1);
    let steps: Vec<String> = if let (Some(first), Some(last)) = (letter(first), letter(last)) {
        LETTERS.get(first..=last)?.chars().step_by(step).map(String::from).collect()
    } else {
        let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
        let start: u64 = if first.is_empty() { 0 } else { first.parse().ok()? };
        let end = last.parse().ok().filter(|_| width == 0 || width == last.len())?;
        (start..=end).step_by(step).take(MAX_HOSTS + 1).map(|number| format!("{number:0width$}")).collect()
    };
    // Ansible takes `[3:1]` for no hosts at all, which nobody means.
    Some(steps).filter(|steps| !steps.is_empty())
}
