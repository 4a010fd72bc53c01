//! `--help` omits the gates that are GA or deprecated, so those are tried one by one.

use anyhow::{Result, ensure};
use kubeplumb_catalog::{Component, Gate};

use super::Release;
use crate::catalogs::version::Gates;

pub fn observe(release: &Release, candidates: &Gates) -> Result<Gates> {
    let mut gates = Gates::new();
    // The controller manager changes a default or two for itself; the programs after it put them back.
    for program in Component::KUBERNETES {
        let help = release.run(program, &["--help"])?;
        for found in pattern!(r"(\w+)=true\|false \(\w+ - default=(\w+)\)").captures_iter(&help) {
            gates.insert(found[1].into(), Gate { default: &found[2] == "true", locked: false });
        }
    }
    ensure!(!gates.is_empty(), "--help lists no feature gates");

    for (name, candidate) in candidates {
        if gates.contains_key(name) && !candidate.locked {
            continue;
        }
        let set = |value: bool| {
            release
                .run(Component::KubeProxy, &[&format!("--feature-gates={name}={value}"), "--write-config-to=/dev/null"])
        };
        let mut default = candidate.default;
        let answer = set(!default)?;
        if answer.contains("unrecognized feature gate") {
            continue;
        }
        let mut locked = answer.contains("feature is locked");
        if !locked && set(default)?.contains("feature is locked") {
            (default, locked) = (!default, true);
        }
        if locked || !gates.contains_key(name) {
            gates.insert(name.clone(), Gate { default, locked });
        }
    }
    Ok(gates)
}
