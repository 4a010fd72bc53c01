//! KubeletConfiguration fields.

use std::net::IpAddr;

use kubeplumb_catalog::{Catalog, Entry, FieldType, overlay};
use serde_json::{Map, Value};

use super::gates;
use super::groups::Origins;
use super::owned_flags::{IDENTITY, LAYOUT, PROOF};
use crate::findings::{Findings, Problem};
use crate::formats::{DURATION, Format, QUANTITY, TEXT, is_quantity, made_of, seconds};
use crate::shape::{Record, Shape};
use crate::target::Target;
use crate::tree::Item;

const FIELD: Format = Format::new("the name of a field", "someField", |name| made_of(name, ""));
const ADDRESS: Format = Format::new("an IP address", "169.254.20.10", |text| text.parse::<IpAddr>().is_ok());

const THRESHOLD: Format = Format::new("a quantity or a percentage", "200Mi", |text| match text.strip_suffix('%') {
    Some(percent) => percent.parse().is_ok_and(|percent: f64| (0.0..=100.0).contains(&percent)),
    None => is_quantity(text),
});

/// The kubelet cannot tell these fields' zero or empty value from none, and puts its default there.
const ZERO_MEANS_DEFAULT: &[&str] = &[
    "authentication.webhook.cacheTTL",
    "authorization.webhook.cacheAuthorizedTTL",
    "authorization.webhook.cacheUnauthorizedTTL",
    "containerLogMaxSize",
    "contentType",
    "cpuManagerReconcilePeriod",
    "eventBurst",
    "evictionPressureTransitionPeriod",
    "fileCheckFrequency",
    "httpCheckFrequency",
    "imageMinimumGCAge",
    "kubeAPIBurst",
    "logging.flushFrequency",
    "maxOpenFiles",
    "maxPods",
    "nodeLeaseDurationSeconds",
    "nodeStatusReportFrequency",
    "nodeStatusUpdateFrequency",
    "podLogsDir",
    "registryBurst",
    "runtimeRequestTimeout",
    "streamingConnectionIdleTimeout",
    "syncFrequency",
    "volumePluginDir",
    "volumeStatsAggPeriod",
];

pub fn shape(target: Target) -> Record {
    let fields = target.record(
        "a kubelet field",
        Catalog::kubelet_fields,
        |name| Entry::KubeletField(name),
        |name, field| field_shape(name, &field.kind, target),
    );
    fields
        .refused(&["apiVersion", "kind"], &Problem::owned("remove it: kubeplumb writes the file's header"))
        .unchecked_if(target.is_past_catalogs(), &FIELD, Shape::Any)
}

/// Why a field may not be set, be it directly or through its flag.
pub fn refusal(path: &str) -> Option<Problem> {
    Some(Problem::owned(match path {
        "staticPodURLHeader" => {
            return Some(Problem::secret(
                "remove it, and deliver what needs a credential under `files` with `secretFrom`",
            ));
        }
        "address" | "port" | "healthzPort" | "healthzBindAddress" | "enableServer" | "enableDebuggingHandlers" => PROOF,
        "tlsCertFile" | "tlsPrivateKeyFile" | "authentication.x509.clientCAFile" => PROOF,
        "rotateCertificates" | "registerNode" | "runOnce" => IDENTITY,
        "staticPodPath" | "containerRuntimeEndpoint" | "imageServiceEndpoint" | "cgroupDriver" => LAYOUT,
        "clusterDomain" => "set `network.dns.domain` instead",
        "podCIDR" => "set `network.podCIDR` instead",
        "registerWithTaints" => "use the group's `taints`, which also reach nodes that already run",
        _ => return None,
    }))
}

/// The value that kubeplumb gives a field which it owns. A spec may repeat that.
pub fn allowed(path: &str) -> &'static [&'static str] {
    match path {
        "address" => &["0.0.0.0"],
        "port" => &["10250"],
        "healthzPort" => &["10248"],
        "healthzBindAddress" => &["127.0.0.1"],
        "enableServer" | "enableDebuggingHandlers" | "rotateCertificates" | "registerNode" => &["true"],
        "authentication.x509.clientCAFile" => &["/etc/kubernetes/pki/ca.crt"],
        "staticPodPath" => &["/etc/kubernetes/manifests"],
        "cgroupDriver" => &["systemd"],
        _ => &[],
    }
}

fn field_shape(path: &str, kind: &FieldType, target: Target) -> Shape {
    let signals = |value: &'static Format| keyed("an eviction signal", overlay::EVICTION_SIGNALS, value);
    if let Some(problem) = refusal(path) {
        return Shape::owned(allowed(path), problem);
    }
    match (path, kind) {
        ("clusterDNS", _) => Shape::list(Shape::Text(&ADDRESS)),
        ("featureGates", _) => gates::shape(target).into(),
        ("evictionHard" | "evictionSoft" | "evictionMinimumReclaim", _) => signals(&THRESHOLD),
        ("evictionSoftGracePeriod", _) => signals(&DURATION),
        ("kubeReserved" | "systemReserved", _) => {
            keyed("a resource that can be reserved", &["cpu", "memory", "ephemeral-storage", "pid"], &QUANTITY)
        }
        ("containerLogMaxSize", _) | (_, FieldType::Quantity) => Shape::Text(&QUANTITY),
        (_, FieldType::Bool) => Shape::Bool,
        (_, FieldType::Int32) => Shape::Integer { min: i32::MIN.into(), max: i32::MAX.into() },
        (_, FieldType::Int64) => Shape::Integer { min: i64::MIN, max: i64::MAX },
        (_, FieldType::Float) => Shape::Float,
        (_, FieldType::Duration) => Shape::Text(&DURATION),
        (_, FieldType::String) => match overlay::kubelet_field_choices(path) {
            Some(choices) if !target.is_past_catalogs() => Shape::Choice(choices),
            _ => Shape::Text(&TEXT),
        },
        (_, FieldType::List(item)) => Shape::list(field_shape(path, item, target)),
        (_, FieldType::Map(value)) => Shape::map(&TEXT, field_shape(path, value, target)),
        (_, FieldType::Struct(fields)) => {
            let record =
                fields.iter().fold(Record::new(&format!("a field of `kubelet.{path}`")), |record, (name, field)| {
                    record.key(name, field_shape(&format!("{path}.{name}"), &field.kind, target))
                });
            record.unchecked_if(target.is_past_catalogs(), &FIELD, Shape::Any).into()
        }
    }
}

fn keyed(noun: &str, keys: &[&str], value: &'static Format) -> Shape {
    keys.iter().fold(Record::new(noun), |record, key| record.key(key, Shape::Text(value))).into()
}

pub fn read(group: &Item, origins: &mut Origins, findings: &mut Findings) -> Map<String, Value> {
    let Some(kubelet) = group.get("kubelet") else { return Map::new() };
    for (path, item) in kubelet.leaves("") {
        let name = format!("kubelet.{path}");
        if ZERO_MEANS_DEFAULT.contains(&path.as_str()) && item.scalar().is_some_and(is_zero) {
            let cause = "is zero or empty, which the kubelet silently replaces by its default";
            let help = "give it another value, or remove it to have the default";
            findings.refuse(&name, &item.at, Problem::new("replaced-by-default", cause, help));
        }
        origins.insert(name, item.origin());
    }
    for (flag, flag_item) in group.entries_of("kubeletFlags").filter(|(_, item)| !item.is_invalid()) {
        let Some(field) = overlay::kubelet_field_for_flag(flag) else { continue };
        let item = kubelet.find(&field.split('.').collect::<Vec<_>>());
        if let Some(item) = item.filter(|item| !item.leaves("").is_empty()) {
            let cause =
                format!("would have no effect, because `kubeletFlags.{flag}` on line {} wins", flag_item.at.line);
            let help = "keep the field and remove the flag; `null` removes one that is inherited";
            findings.refuse(&format!("kubelet.{field}"), &item.at, Problem::new("conflict", cause, help));
        }
    }
    kubelet.to_object()
}

fn is_zero(value: &Value) -> bool {
    *value == 0 || value.as_str().is_some_and(|text| text.is_empty() || seconds(text) == Some(0.0))
}
