//! KubeProxyConfiguration fields.

use kubeplumb_catalog::{Catalog, Entry, FieldType};

use super::gates;
use super::owned_flags::{IDENTITY, PROOF};
use crate::findings::{Findings, Problem};
use crate::formats::{DURATION, QUANTITY, TEXT};
use crate::shape::{Record, Shape};
use crate::target::Target;
use crate::tree::Item;

const MODES: [&str; 3] = ["iptables", "ipvs", "nftables"];

pub fn shape(target: Target) -> Record {
    let shape = |name: &str, field: &kubeplumb_catalog::Field| field_shape(name, &field.kind, target);
    target.record("a field of kube-proxy", Catalog::kube_proxy_fields, |name| Entry::KubeProxyField(name), shape)
}

fn field_shape(path: &str, kind: &FieldType, target: Target) -> Shape {
    match (path, kind) {
        ("mode", _) => Shape::Choice(&MODES),
        ("featureGates", _) => gates::shape(target).into(),
        ("metricsBindAddress", _) => Shape::owned(&["127.0.0.1:10249", "0.0.0.0:10249"], Problem::owned(PROOF)),
        ("clusterCIDR", _) => Shape::Refused(Problem::owned("set `network.podCIDR` instead")),
        ("hostnameOverride" | "clientConnection.kubeconfig", _) => Shape::Refused(Problem::owned(IDENTITY)),
        ("winkernel" | "windowsRunAsService" | "portRange", _) => {
            Shape::Refused(Problem::unsupported("remove it: it does nothing on Linux"))
        }
        (_, FieldType::Bool) => Shape::Bool,
        (_, FieldType::Int32 | FieldType::Int64) => Shape::Integer { min: i32::MIN.into(), max: i32::MAX.into() },
        (_, FieldType::Float) => Shape::Float,
        (_, FieldType::Duration) => Shape::Text(&DURATION),
        (_, FieldType::Quantity) => Shape::Text(&QUANTITY),
        (_, FieldType::String) => Shape::Text(&TEXT),
        (_, FieldType::List(item)) => Shape::list(field_shape(path, item, target)),
        (_, FieldType::Map(value)) => Shape::map(&TEXT, field_shape(path, value, target)),
        (_, FieldType::Struct(fields)) => {
            let add = |record: Record, (name, field): (&String, &kubeplumb_catalog::Field)| {
                record.key(name, field_shape(&format!("{path}.{name}"), &field.kind, target))
            };
            fields.iter().fold(Record::new(&format!("a field of `network.kubeProxy.{path}`")), add).into()
        }
    }
}

/// kube-proxy reads only its own mode's section, but for the masquerading of `iptables`, which `ipvs` shares.
pub fn check_modes(fields: &Item, findings: &mut Findings) {
    let mode = fields.text_of("mode").unwrap_or("iptables");
    for section in MODES.into_iter().filter(|section| *section != mode) {
        let is_shared = |key: &str| (mode, section) == ("ipvs", "iptables") && key.starts_with("masquerade");
        for (key, item) in fields.entries_of(section).filter(|(key, _)| !is_shared(key)) {
            let problem = Problem::new(
                "conflict",
                format!("does nothing in the mode `{mode}`"),
                format!("set `mode: {section}`, or remove it"),
            );
            findings.refuse(&format!("network.kubeProxy.{section}.{key}"), &item.at, problem);
        }
    }
}
