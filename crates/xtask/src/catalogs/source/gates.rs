//! Reads the tables that give each feature gate its default.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kubeplumb_catalog::Gate;

use super::Tree;
use crate::catalogs::version::Gates;

/// The last of these overrides the others.
const TABLES: &[&str] = &[
    "k8s.io/apiextensions-apiserver/pkg/features",
    "k8s.io/apiserver/pkg/features",
    "k8s.io/client-go/features/known_features.go",
    "k8s.io/component-base/featuregate/feature_gate.go",
    "k8s.io/component-base/logs/api/v1/kube_features.go",
    "k8s.io/component-base/metrics/features",
    "k8s.io/component-base/zpages/features",
    "k8s.io/controller-manager/pkg/features",
    "pkg/features",
];

pub fn declared(tree: &Tree) -> Result<Gates> {
    let gates = in_code(&tree.code(TABLES)?);
    ensure!(!gates.is_empty(), "no feature gates");
    Ok(gates)
}

fn in_code(code: &str) -> Gates {
    let constants = pattern!(r#"(?m)^\s*(?:const )?(\w+)(?: +[\w.]+)? += (?:"(\w+)"|(true|false))"#);
    let constants: BTreeMap<_, _> =
        constants.captures_iter(code).map(|found| found.extract()).map(|(_, [name, value])| (name, value)).collect();
    let resolve = |name| constants.get(name).copied().unwrap_or(name);

    let mut gates = Gates::new();
    let mut name = None;
    for line in code.lines() {
        if let Some((_, [key])) = pattern!(r"^\s+(?:\w+\.)?(\w+): +\{").captures(line).map(|found| found.extract()) {
            name = Some(resolve(key));
        }
        // A gate has a line for each version that changed it, the newest last.
        let stage = pattern!(r"\bDefault: (\w+),.*\bPreRelease: [^}]*\}").captures(line);
        if let (Some(name), Some((stage, [default]))) = (name, stage.map(|found| found.extract())) {
            let locked = stage.contains("LockToDefault: true");
            gates.insert(name.into(), Gate { default: resolve(default) == "true", locked });
        }
    }
    gates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_has_its_constants_text_and_its_newest_stage() {
        let gates = in_code(
            r#"
            Tea featuregate.Feature = "GreenTea"
            milkDefault = true
            other.Milk: {Default: milkDefault, PreRelease: featuregate.Beta},
            Tea: {
                {Version: version.MustParse("1.1"), Default: true, PreRelease: featuregate.Beta},
                {Version: version.MustParse("1.2"), Default: false, PreRelease: featuregate.GA, LockToDefault: true},
            },
            "#,
        );
        let found: Vec<_> = gates.iter().map(|(name, gate)| (&**name, gate.default, gate.locked)).collect();
        assert_eq!(found, [("GreenTea", false, true), ("Milk", true, false)]);
    }
}
