//! Turns Secrets' encryption on or off in stages, so that each API server can always read what another writes.

use kubeplumb_protocol::encryption::{Encryption, READING, WRITING};

/// What the next release gives the control plane.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stage {
    pub encryption: Encryption,
    /// Every Secret must be written again before it is published.
    pub rewrites: bool,
    pub is_last: bool,
}

/// Without a wish, a cluster keeps what it has. `nodes` is what each control-plane node runs; a new cluster has none.
pub fn next_stage(wish: Option<bool>, nodes: &[Encryption]) -> Stage {
    let has = |file| move |node: &Encryption| node.file.as_deref() == Some(file);
    let (all_read, some_read) = (nodes.iter().all(Encryption::has_own_key), nodes.iter().any(Encryption::has_own_key));
    let is_on = wish.unwrap_or(nodes.is_empty() || nodes.iter().any(has(WRITING)));
    let goal = if is_on { WRITING } else { READING };
    let (file, is_last) = match is_on {
        false if !some_read => (None, true),
        true if !all_read => (Some(READING), false),
        _ => (Some(goal), nodes.iter().all(|node| has(goal)(node) || !node.has_own_key())),
    };
    let is_complete = wish.or(is_on.then_some(true)).filter(|_| is_last);
    let rewrites = some_read && is_complete.is_some() && nodes.iter().any(|node| node.is_complete != is_complete);
    Stage { encryption: Encryption { file: file.map(String::from), is_complete }, rewrites, is_last }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stage until the last, with one node that is always a release behind at first.
    fn path(wish: Option<bool>, from: &Encryption) -> Vec<(Option<String>, bool)> {
        let (mut now, mut seen) = (from.clone(), Vec::new());
        loop {
            let stage = next_stage(wish, &[now.clone(), now.clone()]);
            assert_eq!(next_stage(wish, &[stage.encryption.clone(), now]).encryption, stage.encryption);
            seen.push((stage.encryption.file.clone(), stage.rewrites));
            if stage.is_last {
                assert!(!next_stage(wish, &[stage.encryption]).rewrites);
                return seen;
            }
            now = stage.encryption;
        }
    }

    #[test]
    fn no_node_writes_what_another_cannot_read() {
        let (reading, writing) = (Some(READING.to_owned()), Some(WRITING.to_owned()));
        let (plain, new) = (Encryption::default(), next_stage(None, &[]));
        assert_eq!(new.encryption, Encryption { file: writing.clone(), is_complete: Some(true) });
        assert_eq!(next_stage(Some(false), &[]).encryption.file, None);
        assert_eq!(path(None, &plain), [(None, false)]);
        assert_eq!(path(None, &new.encryption), [(writing.clone(), false)]);
        assert_eq!(path(Some(true), &plain), [(reading.clone(), false), (writing.clone(), false), (writing, true)]);
        assert_eq!(path(Some(false), &new.encryption), [(reading.clone(), false), (reading, true)]);
    }
}
