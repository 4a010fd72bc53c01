//! The settings of one program, or of one item in a file that it reads.

use kubeplumb_catalog::{Catalog, Component};
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::program::Program;
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_syntax::pflag::{Argument, Flag, Form};
use kubeplumb_syntax::{Location, Sourced, yaml};
use serde_json::Value;

use crate::values::{is_zero, items, text};

/// More than a real file has in one list.
const MAX_ITEMS: usize = 500;
/// In the other fields of the kubelet's and kube-proxy's files, a zero stands for the default.
const KEEP_ZERO: [&str; 11] = [
    "containerLogMaxFiles",
    "containerLogMaxWorkers",
    "containerLogMonitorInterval",
    "cpuCFSQuotaPeriod",
    "crashLoopBackOff.maxContainerRestartPeriod",
    "enforceNodeAllocatable",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "maxParallelImagePulls",
    "memoryThrottlingFactor",
    "userNamespaces.idsPerPod",
];

#[derive(Clone, Default)]
pub struct Subject<'a> {
    pub reader: &'a str,
    /// Of Kubernetes.
    pub minor: Option<u32>,
    pub program: Option<&'a Program>,
    pub kubelet: Option<&'a Kubelet>,
    pub document: Option<&'a yaml::Node>,
    /// The keys that lead to `document`, each with a dot after it.
    pub prefix: String,
    /// Whether the reader of `document` takes a zero for a key that is not written.
    pub zero_is_default: bool,
}

pub enum Lookup {
    Given(Sourced<Value>),
    /// Null where it has none.
    Default(Value),
    Unknown,
}

impl Lookup {
    pub fn value(&self) -> Option<Value> {
        match self {
            Self::Given(Sourced { value, .. }) | Self::Default(value) => Some(value.clone()),
            Self::Unknown => None,
        }
    }
}

impl Subject<'_> {
    pub fn below(&self, keys: &[&str]) -> Vec<Self> {
        let Some(document) = self.document.filter(|_| !keys.is_empty()) else { return vec![self.clone()] };
        let items = descend(document, keys).into_iter().flat_map(flatten).filter(|item| item.kind() == document.kind());
        items
            .take(MAX_ITEMS)
            .map(|item| Self { document: Some(item), prefix: keys.join(".") + ".", ..self.clone() })
            .collect()
    }

    /// Where to point at something that a file lacks.
    pub fn start(&self) -> Option<Location> {
        self.document.map(|document| document.at.clone())
    }

    pub fn spell(&self, name: &str) -> String {
        match name.strip_prefix("gate.") {
            Some(gate) => format!("the feature gate {gate}"),
            None if name.starts_with("--") => name.into(),
            None => format!("{}{name}", self.prefix),
        }
    }

    /// With a list's items joined by commas, and empty where it has no value.
    pub fn text(&self, name: &str) -> Option<String> {
        Some(items(&self.get(name).value()?).join(","))
    }

    pub fn given(&self, name: &str) -> Option<Sourced<String>> {
        let Lookup::Given(Sourced { value, at }) = self.get(name) else { return None };
        Some(Sourced { value: items(&value).join(","), at })
    }

    pub fn get(&self, name: &str) -> Lookup {
        let path: Vec<&str> = name.split('.').collect();
        let found = match (name.strip_prefix("--"), &path[..], self.document) {
            (Some(flag), ..) => self.flag(flag),
            (_, ["gate", gate], _) => self.gate(gate),
            (.., Some(document)) => return self.key(document, &path),
            _ => self.field(name, &path),
        };
        // A value that a shell or a template has yet to fill in has a rule of its own.
        let is_opaque =
            |value: &Value| value.to_string().contains([UNKNOWN, '$', '\'', '\\']) || text(value).contains("{{");
        found.filter(|found| !matches!(found, Lookup::Given(it) if is_opaque(&it.value))).unwrap_or(Lookup::Unknown)
    }

    fn flag(&self, name: &str) -> Option<Lookup> {
        let program = self.program?;
        let launch = &program.launch;
        let as_flag = |value: &str| {
            let word = Argument::new(value, launch.at.clone());
            launch.value_of(&Flag { name: name.into(), value: value.into(), form: Form::Joined, word })
        };
        if launch.component == Component::Etcd {
            let has_file = program.etcd_config_file().is_some();
            let setting = program.etcd_setting(name).filter(|_| has_file || launch.line.last(name).is_none());
            if has_file && setting.is_none() {
                return program.config.as_ref()?.root.as_ref().map(|_| Lookup::Default(Value::Null));
            }
            if let Some(Sourced { value, at }) = setting {
                return Some(Lookup::Given(Sourced { value: as_flag(&value), at }));
            }
        }
        if let Some(flag) = launch.line.last(name) {
            return Some(Lookup::Given(Sourced { value: launch.value(name)?, at: flag.word.at.clone() }));
        }
        let known = launch.complete.then(|| launch.nearest_flags().get(name))?;
        Some(Lookup::Default(known.and_then(|flag| flag.default.as_deref()).map(as_flag).unwrap_or_default()))
    }

    fn gate(&self, name: &str) -> Option<Lookup> {
        let gates = match (self.kubelet, self.document.and_then(|it| it.get("featureGates"))) {
            (Some(_), _) => self.field("featureGates", &["featureGates"])?,
            (_, Some(gates)) => Lookup::Given(Sourced { value: gates.to_json(), at: gates.at.clone() }),
            _ => self.flag("feature-gates")?,
        };
        match gates {
            Lookup::Given(Sourced { value, at }) if !value[name].is_null() => {
                Some(Lookup::Given(Sourced { value: value[name].clone(), at }))
            }
            Lookup::Given(Sourced { value, .. }) if !value["AllAlpha"].is_null() || !value["AllBeta"].is_null() => None,
            _ => Some(Lookup::Default(Catalog::for_minor(self.minor?)?.gates().get(name)?.default.into())),
        }
    }

    fn field(&self, name: &str, path: &[&str]) -> Option<Lookup> {
        let kubelet = self.kubelet?;
        let is_written = |field: &Sourced<Value>| KEEP_ZERO.contains(&name) || !is_zero(&field.value);
        match kubelet.field(path).filter(is_written) {
            Some(field) => Some(Lookup::Given(field)),
            None => kubelet.has_known_defaults().then(|| Lookup::Default(kubelet.default(path).unwrap_or_default())),
        }
    }

    fn key(&self, document: &yaml::Node, path: &[&str]) -> Lookup {
        let is_written = |node: &&yaml::Node| !self.zero_is_default || !is_zero(&node.to_json());
        let found: Vec<_> = descend(document, path).into_iter().filter(is_written).collect();
        match found[..] {
            [] => Lookup::Default(Value::Null),
            [node] => Lookup::Given(Sourced { value: node.to_json(), at: node.at.clone() }),
            [.., last] => {
                Lookup::Given(Sourced { value: found.iter().map(|node| node.to_json()).collect(), at: last.at.clone() })
            }
        }
    }
}

/// Goes through every item of each list on the way.
fn descend<'a>(node: &'a yaml::Node, path: &[&str]) -> Vec<&'a yaml::Node> {
    path.iter().fold(vec![node], |nodes, key| {
        let values = nodes.into_iter().flat_map(flatten).filter_map(|node| node.get(key));
        values.filter(|value| !value.is_null()).take(MAX_ITEMS).collect()
    })
}

fn flatten(node: &yaml::Node) -> Vec<&yaml::Node> {
    match &node.value {
        yaml::Value::List(items) => items.iter().flat_map(flatten).collect(),
        _ => vec![node],
    }
}
