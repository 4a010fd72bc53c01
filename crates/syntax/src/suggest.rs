//! The name that someone probably meant.

/// The candidate that differs only in case or punctuation, or else the nearest within a few edits.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = letters(name);
    let allowed = (wanted.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter_map(|candidate| {
            let found = letters(candidate);
            let edits =
                (found.len().abs_diff(wanted.len()) <= allowed).then(|| strsim::osa_distance(&wanted, &found))?;
            let near = edits <= allowed && edits < wanted.len();
            near.then(|| (edits, !candidate.eq_ignore_ascii_case(name), candidate))
        })
        .min()
        .map(|(_, _, candidate)| candidate)
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

#[cfg(test)]
mod tests {
    use super::closest;

    #[test]
    fn finds_the_likely_name_and_no_far_one() {
        let names = ["maxPods", "maxPids", "podCIDR", "v"];
        assert_eq!(closest("MAXPODS", names), Some("maxPods"));
        assert_eq!(closest("max-pods", names), Some("maxPods"));
        assert_eq!(closest("mxaPods", names), Some("maxPods"));
        assert_eq!(closest("V", names), Some("v"));
        assert_eq!(closest("x", names), None);
        assert_eq!(closest("replicas", names), None);
    }
}
