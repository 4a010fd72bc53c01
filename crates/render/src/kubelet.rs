//! Fields go in a drop-in and flags in the unit, because kubeadm rewrites its own files.

use std::collections::BTreeMap;

use kubeplumb_catalog::{Catalog, Field, FieldType, overlay};
use kubeplumb_protocol::paths::{KUBELET_DROP_IN, KUBELET_DROP_INS, KUBELET_UNIT};
use kubeplumb_protocol::{Disruption, Probe, Reader};
use kubeplumb_spec::{Flags, Group, Spec};
use serde_json::Value;

use crate::draft::{Draft, flag_value, leaves};
use crate::escape::{command_word, yaml};

pub fn render(draft: &mut Draft, group: &Group, spec: &Spec) {
    let minor = spec.kubernetes.minor;
    let catalog = Catalog::for_minor(minor.min(*Catalog::minors().end())).expect("managed versions have catalogs");
    fields(draft, group, catalog.kubelet_fields());
    flags(draft, group, &crate::cloud::kubelet_flags(spec));
    for path in [KUBELET_DROP_IN, KUBELET_UNIT].into_iter().filter(|_| spec.is_hardened) {
        draft.bundle.files.entry(path.into()).and_modify(|file| file.mode = 0o600);
    }
}

fn fields(draft: &mut Draft, group: &Group, known: &BTreeMap<String, Field>) {
    for (path, value) in leaves(&group.kubelet) {
        let name = format!("kubelet.{}", path.join("."));
        let disruption = disruption(&path[0], group);
        let probe = Probe::KubeletField { omits_zero: is_struct_field(known, &path), path };
        draft.declare_in((KUBELET_DROP_IN, &Reader::Kubelet), name, value.clone(), probe).disruption = disruption;
    }

    let mut document = group.kubelet.clone();
    // Whether the kubelet keeps its other thresholds depends on files that are not ours, so state them.
    if let (Some(Value::Object(thresholds)), Some(Value::Object(defaults))) =
        (document.get_mut("evictionHard"), &known["evictionHard"].default)
    {
        for (signal, default) in defaults {
            thresholds.entry(signal).or_insert_with(|| default.clone());
        }
    }
    let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
    let body = if document.is_empty() { String::new() } else { yaml(&document.into()) };
    draft.generate(KUBELET_DROP_IN, &format!("{header}{body}"), Some(Reader::Kubelet));
}

fn flags(draft: &mut Draft, group: &Group, derived: &Flags) {
    let mut words = vec![command_word(&format!("--config-dir={KUBELET_DROP_INS}"))];
    for (flag, occurrences) in group.kubelet_flags.iter().chain(derived) {
        words.extend(occurrences.iter().map(|value| command_word(&format!("--{flag}={value}"))));
        let probe = Probe::Flag { reader: Reader::Kubelet, name: flag.clone() };
        let name = format!("kubeletFlags.{flag}");
        let setting = draft.declare_in((KUBELET_UNIT, &Reader::Kubelet), name, flag_value(occurrences), probe);
        if let Some(field) = overlay::kubelet_field_for_flag(flag) {
            setting.disruption = disruption(field, group);
        }
    }
    // The operator's own flags stay last, so that they work in an emergency and show as drift.
    let unit = format!(
        "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet \
         $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS {} $KUBELET_EXTRA_ARGS\n",
        words.join(" ")
    );
    draft.generate(KUBELET_UNIT, &unit, Some(Reader::Kubelet));
}

/// Go leaves out a struct's zero fields, but never a map's entries.
fn is_struct_field(fields: &BTreeMap<String, Field>, path: &[String]) -> bool {
    match (fields.get(&path[0]).map(|field| &field.kind), &path[1..]) {
        (Some(_), []) => true,
        (Some(FieldType::Struct(inner)), rest) => is_struct_field(inner, rest),
        _ => false,
    }
}

fn disruption(field: &str, group: &Group) -> Disruption {
    const CPU_STATE: &str = "/var/lib/kubelet/cpu_manager_state";
    const MEMORY_STATE: &str = "/var/lib/kubelet/memory_manager_state";
    let drain = |files: &[&str]| Disruption::Drain { state_files: files.iter().map(|&file| file.into()).collect() };
    let is_static = |field, flag| {
        let by_flag = group.kubelet_flags.get(flag).and_then(|values| values.last()).map(String::as_str);
        let policy = by_flag.or_else(|| group.kubelet.get(field)?.as_str());
        policy.is_some_and(|policy| policy.eq_ignore_ascii_case("static"))
    };
    let pins_cpus = is_static("cpuManagerPolicy", "cpu-manager-policy");
    let pins_memory = is_static("memoryManagerPolicy", "memory-manager-policy");
    match field {
        "cpuManagerPolicy" | "cpuManagerPolicyOptions" => drain(&[CPU_STATE]),
        "memoryManagerPolicy" | "reservedMemory" => drain(&[MEMORY_STATE]),
        "kubeReserved" | "systemReserved" | "reservedSystemCPUs" if pins_cpus || pins_memory => {
            drain(&[CPU_STATE, MEMORY_STATE])
        }
        "topologyManagerPolicy" | "topologyManagerScope" | "cgroupsPerQOS" | "cgroupRoot" => drain(&[]),
        "evictionHard" | "evictionSoft" | "kubeReserved" | "systemReserved" => Disruption::Pressure,
        _ => Disruption::None,
    }
}
