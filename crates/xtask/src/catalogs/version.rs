//! All that is known of one minor version, and how a series of them is stored.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kubeplumb_catalog::{Catalog, Component, Field, Flag, Gate, Row};
use serde::Serialize;

pub type Flags = BTreeMap<String, Flag>;
pub type Gates = BTreeMap<String, Gate>;
pub type Fields = BTreeMap<String, Field>;

#[derive(Clone, Default)]
pub struct Version {
    pub flags: BTreeMap<Component, Flags>,
    pub gates: Gates,
    pub admission_plugins: BTreeSet<String>,
    pub kubelet_fields: Fields,
    pub kube_proxy_fields: Fields,
}

impl From<&Catalog> for Version {
    fn from(catalog: &Catalog) -> Self {
        Self {
            flags: Component::KUBERNETES.map(|program| (program, catalog.flags(program).clone())).into(),
            gates: catalog.gates().clone(),
            admission_plugins: catalog.admission_plugins().clone(),
            kubelet_fields: catalog.kubelet_fields().clone(),
            kube_proxy_fields: catalog.kube_proxy_fields().clone(),
        }
    }
}

/// The path and text of each data file.
pub fn tables(kubernetes: &BTreeMap<u32, Version>, etcd: &BTreeMap<u32, Flags>) -> Result<Vec<(String, String)>> {
    let plugins = |version: &Version| version.admission_plugins.iter().map(|name| (name.clone(), ())).collect();
    let mut tables = vec![
        table("etcd", etcd, Clone::clone)?,
        table("feature-gates", kubernetes, |version| version.gates.clone())?,
        table("admission-plugins", kubernetes, plugins)?,
        table("KubeletConfiguration", kubernetes, |version| version.kubelet_fields.clone())?,
        table("KubeProxyConfiguration", kubernetes, |version| version.kube_proxy_fields.clone())?,
    ];
    for program in Component::KUBERNETES {
        tables.push(table(program.program(), kubernetes, |version| version.flags[&program].clone())?);
    }
    Ok(tables)
}

fn table<V, T: PartialEq + Serialize>(
    name: &str,
    versions: &BTreeMap<u32, V>,
    entries: impl Fn(&V) -> BTreeMap<String, T>,
) -> Result<(String, String)> {
    let mut runs: BTreeMap<String, Vec<Row<T>>> = BTreeMap::new();
    for (&minor, version) in versions {
        for (name, entry) in entries(version) {
            let rows = runs.entry(name.clone()).or_default();
            match rows.last_mut() {
                Some(Row(_, _, last, previous)) if *last + 1 == minor && *previous == entry => *last = minor,
                _ => rows.push(Row(name, minor, minor, entry)),
            }
        }
    }
    let lines = runs.values().flatten().map(|row| Ok(serde_json::to_string(row)? + "\n"));
    Ok((format!("crates/catalog/data/{name}.jsonl"), lines.collect::<Result<_>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_or_an_absence_ends_a_run() {
        let versions = BTreeMap::from([(1, Some(7)), (2, Some(7)), (3, Some(8)), (4, None), (5, Some(8))]);
        let (_, text) =
            table("t", &versions, |value| value.iter().map(|value| ("a".into(), *value)).collect()).unwrap();
        assert_eq!(text, "[\"a\",1,2,7]\n[\"a\",3,3,8]\n[\"a\",5,5,8]\n");
    }
}
