//! Holds the hand-written lists to the generated ones.

use std::collections::BTreeMap;

use super::*;
use crate::{Catalog, Component, Field, FieldType, FlagType, etcd_flags, etcd_minors};

fn catalogs() -> impl Iterator<Item = &'static Catalog> {
    Catalog::minors().map(|minor| Catalog::for_minor(minor).unwrap())
}

#[test]
fn every_flag_sets_a_field_of_its_own_type() {
    let check = |pairs: &[(&str, &str)], program, fields: fn(&Catalog) -> &BTreeMap<String, Field>| {
        for &(flag, field) in pairs {
            let both =
                |catalog: &'static Catalog| catalog.flags(program).get(flag).zip(Field::find(fields(catalog), field));
            let (entry, target) = catalogs().filter_map(both).last().unwrap_or_else(|| panic!("--{flag}, {field}"));
            let agrees = match entry.kind {
                FlagType::Bool => target.kind == FieldType::Bool,
                FlagType::Int => matches!(target.kind, FieldType::Int32 | FieldType::Int64),
                FlagType::Float => target.kind == FieldType::Float,
                FlagType::Duration => target.kind == FieldType::Duration,
                FlagType::Map => matches!(target.kind, FieldType::Map(_)),
                FlagType::List | FlagType::Repeated => matches!(target.kind, FieldType::List(_) | FieldType::Map(_)),
                FlagType::String => matches!(target.kind, FieldType::String | FieldType::Quantity | FieldType::List(_)),
            };
            assert!(agrees, "--{flag} is {:?}, but {field} is {:?}", entry.kind, target.kind);
        }
    };
    check(flag_fields::KUBELET, Component::Kubelet, Catalog::kubelet_fields);
    check(flag_fields::KUBE_PROXY, Component::KubeProxy, Catalog::kube_proxy_fields);
}

#[test]
fn no_flag_that_is_named_like_a_field_is_unmapped() {
    for catalog in catalogs() {
        for flag in catalog.flags(Component::Kubelet).keys() {
            let twin = catalog.kubelet_fields().keys().find(|field| field.eq_ignore_ascii_case(&flag.replace('-', "")));
            assert!(twin.is_none_or(|field| kubelet_field_for_flag(flag) == Some(field)), "--{flag}");
        }
    }
}

#[test]
fn a_renamed_flag_goes_by_its_newer_name() {
    assert_eq!(kubelet_flag_for_field("kernelMemcgNotification"), Some("kernel-memcg-notification"));
}

#[test]
fn every_path_flag_exists() {
    for (flag, _) in paths::KUBERNETES_FLAGS {
        let has_it =
            |catalog: &Catalog| Component::KUBERNETES.iter().any(|&program| catalog.flags(program).contains_key(*flag));
        assert!(catalogs().any(has_it), "--{flag}");
    }
    for (flag, _) in paths::ETCD_FLAGS {
        assert!(etcd_minors().any(|minor| etcd_flags(minor).unwrap().contains_key(*flag)), "--{flag}");
    }
}

#[test]
fn no_flag_that_is_named_like_a_path_is_forgotten() {
    // Each of these is a list of paths, of which any may be missing.
    let lists = ["boot-id-file", "cni-bin-dir", "machine-id-file"];
    for catalog in catalogs() {
        for program in Component::KUBERNETES.into_iter().chain([Component::Etcd]) {
            for (name, flag) in catalog.flags(program) {
                let is_path = ["file", "-dir", "config"].iter().any(|ending| name.ends_with(ending))
                    && matches!(flag.kind, FlagType::String | FlagType::Repeated)
                    && !(program == Component::Etcd && flag.deprecated);
                assert!(!is_path || lists.contains(&&**name) || path_use(program, name).is_some(), "--{name}");
            }
        }
    }
}

#[test]
fn every_default_is_among_its_fields_choices() {
    for (path, choices) in choices::KUBELET_FIELDS {
        let fields: Vec<_> = catalogs().filter_map(|catalog| Field::find(catalog.kubelet_fields(), path)).collect();
        assert!(!fields.is_empty(), "{path}");
        for default in fields.iter().filter_map(|field| field.default.as_ref()) {
            let value = default.get(0).unwrap_or(default).as_str().unwrap();
            assert!(choices.contains(&value), "{path}: {value}");
        }
    }
}

#[test]
fn every_default_threshold_is_a_signal() {
    for catalog in catalogs() {
        let thresholds = catalog.kubelet_fields()["evictionHard"].default.as_ref().unwrap().as_object().unwrap();
        assert!(thresholds.keys().all(|signal| EVICTION_SIGNALS.contains(&&**signal)), "{thresholds:?}");
    }
}
