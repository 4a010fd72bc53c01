//! A version that has no programs starts from one that has, and changes where their sources differ.
//! What the source reader misses, it misses in both, so its blind spots cancel out.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use kubeplumb_catalog::{Component, Field, overlay};

use super::defaults;
use super::source::{Tree, registered_flags};
use super::version::{Flags, Gates, Version};

/// `observed` must not have `minor`. Kubelet fields come back without defaults.
pub fn infer(minor: u32, observed: &BTreeMap<u32, Version>, trees: &BTreeMap<u32, Tree>) -> Result<Version> {
    let (older_minor, older) = observed.range(..minor).next_back().context("no older version has programs")?;
    let (base_minor, base) = observed.range(minor..).next().unwrap_or((older_minor, older));
    let (tree, base_tree) = (&trees[&minor], &trees[base_minor]);
    let is_gap = base_minor != older_minor;

    let mut version = tree.declared()?;
    defaults::inherit(&mut version.kube_proxy_fields, &base.kube_proxy_fields);

    version.gates = gates(&version.gates, &base_tree.declared()?.gates, &base.gates);

    version.admission_plugins = match (tree.admission_plugins()?, base_tree.admission_plugins()?) {
        (Some(here), Some(there)) => &(&base.admission_plugins - &(&there - &here)) | &(&here - &there),
        _ => &older.admission_plugins | &base.admission_plugins,
    };
    for program in Component::KUBERNETES {
        let flags = flags(program, [tree, base_tree], &older.flags[&program], &base.flags[&program], is_gap)?;
        version.flags.insert(program, flags);
    }
    // kube-proxy's source is often missing from a tree, but its flags come and go with their fields.
    let fields = &version.kube_proxy_fields;
    version.flags.entry(Component::KubeProxy).or_default().retain(|name, _| {
        let is_settled = [older, base].iter().all(|side| side.flags[&Component::KubeProxy].contains_key(name));
        is_settled || overlay::kube_proxy_field_for_flag(name).is_none_or(|path| Field::find(fields, path).is_some())
    });
    Ok(version)
}

fn gates(declared: &Gates, declared_in_base: &Gates, base: &Gates) -> Gates {
    let mut gates = base.clone();
    gates.retain(|name, _| declared.contains_key(name) || !declared_in_base.contains_key(name));
    let changed = declared.iter().filter(|&(name, gate)| declared_in_base.get(name) != Some(gate));
    gates.extend(changed.map(|(name, gate)| (name.clone(), *gate)));
    gates
}

fn flags(
    program: Component,
    [tree, base_tree]: [&Tree; 2],
    older: &Flags,
    base: &Flags,
    is_gap: bool,
) -> Result<Flags> {
    let mut flags = older.clone();
    flags.extend(base.clone());
    for (name, flag) in &mut flags {
        // It changed somewhere in the gap.
        if let Some(old) = older.get(name) {
            flag.default.take_if(|default| old.default.as_ref() != Some(default));
            flag.deprecated &= old.deprecated;
        }
    }
    // With no source to compare, accepting too much is the smaller harm.
    let (Some(code), Some(base_code)) = (tree.flag_code(program)?, base_tree.flag_code(program)?) else {
        return Ok(flags);
    };

    flags.retain(|name, _| {
        let [here, there] = [&code, &base_code].map(|code| quotes(code, name));
        let is_on_both_sides = is_gap && older.contains_key(name) && base.contains_key(name);
        is_on_both_sides || if here == there { base.contains_key(name) } else { here }
    });
    for (name, flag) in registered_flags(&code) {
        if !quotes(&base_code, &name) {
            flags.entry(name).or_insert(flag);
        }
    }
    Ok(flags)
}

fn quotes(code: &str, flag: &str) -> bool {
    let quoted = format!("\"{flag}\"");
    code.contains(&quoted) || code.contains(&quoted.replace('-', "_"))
}

/// Prints where inference is wrong for the versions whose programs give the answer.
pub fn audit(observed: &BTreeMap<u32, Version>, trees: &BTreeMap<u32, Tree>) -> Result<()> {
    for (&minor, truth) in observed.iter().skip(1) {
        let mut others = observed.clone();
        others.remove(&minor);
        let (inferred, truth) = (facts(&infer(minor, &others, trees)?), facts(truth));
        println!("1.{minor}: {} facts", truth.len());
        truth.difference(&inferred).for_each(|fact| println!("  missing: {fact}"));
        inferred.difference(&truth).for_each(|fact| println!("  extra: {fact}"));
    }
    Ok(())
}

fn facts(version: &Version) -> BTreeSet<String> {
    let mut facts: BTreeSet<_> = version.admission_plugins.iter().map(|name| format!("plugin {name}")).collect();
    facts.extend(version.gates.iter().map(|(name, gate)| format!("{name}: {gate:?}")));
    for (program, flags) in &version.flags {
        facts.extend(flags.keys().map(|name| format!("{} --{name}", program.program())));
    }
    facts
}

#[cfg(test)]
mod tests {
    use kubeplumb_catalog::Gate;

    use super::*;

    fn tree(root: &tempfile::TempDir, code: &str) -> Tree {
        fs_err::create_dir_all(root.path().join("cmd/kubelet")).unwrap();
        fs_err::write(root.path().join("cmd/kubelet/options.go"), code).unwrap();
        Tree::open(root.path()).unwrap()
    }

    fn code(names: &str) -> String {
        names.split(' ').map(|name| format!("fs.Bool(\"{name}\", false, \"\")\n")).collect()
    }

    #[test]
    fn flags_follow_the_difference_between_two_sources() {
        let roots = [tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap()];
        let here = tree(&roots[0], &code("always unused leaving brief"));
        let there = tree(&roots[1], &code("always unused coming"));
        let older = registered_flags(&code("always unseen leaving gone"));
        let base = registered_flags(&code("always unseen coming"));
        let inferred = flags(Component::Kubelet, [&here, &there], &older, &base, true).unwrap();
        assert_eq!(Vec::from_iter(inferred.keys()), ["always", "brief", "leaving", "unseen"]);
    }

    #[test]
    fn gates_keep_what_the_program_said_unless_the_source_changed() {
        let table = |entries: &[(&str, bool)]| -> Gates {
            entries.iter().map(|&(name, default)| (name.into(), Gate { default, locked: false })).collect()
        };
        let here = table(&[("Misread", true), ("Promoted", true), ("New", false), ("Unused", true)]);
        let there = table(&[("Misread", true), ("Promoted", false), ("Gone", true), ("Unused", true)]);
        let base = table(&[("Misread", false), ("Promoted", false), ("Gone", true), ("Unseen", true)]);
        let expected = table(&[("Misread", false), ("Promoted", true), ("New", false), ("Unseen", true)]);
        assert_eq!(gates(&here, &there, &base), expected);
    }
}
