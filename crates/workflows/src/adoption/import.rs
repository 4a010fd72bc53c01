//! Writes the spec that a kubeadm cluster already meets.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use kube::ResourceExt;
use kubeplumb_catalog::{Catalog, Component, Field};
use kubeplumb_protocol::compare::{equivalent, is_zero};
use kubeplumb_protocol::version;
use kubeplumb_spec::{Network, own_kubelet_values};
use kubeplumb_syntax::{Diagnostic, Location, Severity};
use serde_json::{Value, json};

use super::found::{Found, FoundNode, leaves};
use crate::ClusterHandle;

const CONFIGURATION: &str = "kube-system/kubeadm-config";

pub struct Imported {
    pub spec: String,
    pub findings: Vec<Diagnostic>,
}

const NODE_MASK: &str = "node-cidr-mask-size";

/// A group's settings, each under the keys that lead to it.
type Settings = BTreeMap<Vec<String>, Value>;

struct Importer<'a> {
    found: &'a Found,
    findings: Vec<Diagnostic>,
    /// Whether a spec can hold a setting is asked of the spec's own checks, once.
    refusals: BTreeMap<String, Option<Diagnostic>>,
}

/// `ssh` becomes the spec's `provider.ssh`.
pub fn run(cluster: &ClusterHandle, ssh: Value) -> Result<Imported> {
    let found = Found::read(&cluster.connect()?)?;
    let unsupported = |what| {
        let message = format!("kubeplumb cannot manage this: {what}");
        Diagnostic::error(
            "unsupported-layout",
            Location::line(CONFIGURATION, 1),
            message,
            "`apply --adopt` will refuse it",
        )
    };
    let findings = found.unsupported().into_iter().map(unsupported).collect();
    let mut importer = Importer { found: &found, findings, refusals: BTreeMap::new() };
    let mut spec =
        "# Imported from a running cluster. `kubeplumb apply --adopt` takes it over and restarts nothing.\n".to_owned();
    for (key, value) in importer.cluster(ssh).into_iter().chain(importer.groups()).filter(|(_, value)| !is_zero(value))
    {
        let gap = if matches!(key, "defaults" | "controlPlane" | "nodeGroups") { "\n" } else { "" };
        spec.push_str(&format!("{gap}{}", kubeplumb_render::yaml(&json!({key: value}))));
    }
    Ok(Imported { spec, findings: importer.findings })
}

impl Importer<'_> {
    fn cluster(&self, ssh: Value) -> Vec<(&'static str, Value)> {
        let from = &self.found.configuration;
        let mut network = json!({"podCIDR": from["networking"]["podSubnet"], "serviceCIDR": from["networking"]["serviceSubnet"], "plugin": "none"});
        if from["proxy"]["disabled"] == true {
            network["kubeProxy"] = false.into();
        }
        if let Some(domain) = from["networking"]["dnsDomain"].as_str().filter(|it| *it != Network::DNS_DOMAIN) {
            network["dns"] = json!({"domain": domain});
        }
        let mut flags = from["controllerManager"]["extraArgs"].as_array().into_iter().flatten();
        if let Some(mask) =
            flags.find(|flag| flag["name"] == NODE_MASK).and_then(|flag| flag["value"].as_str()?.parse::<u8>().ok())
        {
            network["nodeMask"] = mask.into();
        }
        let mut images = json!({"repository": from["imageRepository"], "etcdTag": from["etcd"]["local"]["imageTag"]});
        images
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|_, value| !is_zero(value) && *value != "registry.k8s.io"));
        vec![
            ("apiVersion", "kubeplumb/v1".into()),
            ("kind", "Cluster".into()),
            (
                "name",
                from["clusterName"].as_str().unwrap_or("kubernetes").replace(['.', '_'], "-").to_lowercase().into(),
            ),
            ("kubernetes", self.found.version().into()),
            ("provider", json!({"ssh": ssh})),
            ("network", network),
            ("images", images),
        ]
    }

    fn groups(&mut self) -> Vec<(&'static str, Value)> {
        let (control_plane, workers): (Vec<_>, Vec<_>) =
            self.found.nodes.iter().partition(|node| node.is_control_plane());
        let each: Vec<Settings> = control_plane.iter().map(|node| self.node_settings(node)).collect();
        let mut shared = common(&each);
        for (node, own) in control_plane.iter().zip(&each) {
            for path in own.keys().filter(|path| !shared.contains_key(*path)) {
                self.leave_out(&node_place(node), path, "the control-plane nodes differ in it, and they are one group");
            }
        }
        let mut groups: Vec<(Settings, Vec<&FoundNode>)> = Vec::new();
        for node in workers {
            let settings = self.node_settings(node);
            match groups.iter_mut().find(|(same, _)| *same == settings) {
                Some((_, nodes)) => nodes.push(node),
                None => groups.push((settings, vec![node])),
            }
        }
        let all: Vec<Settings> = groups.iter().map(|(settings, _)| settings.clone()).chain([shared.clone()]).collect();
        let defaults = if groups.is_empty() { Settings::new() } else { common(&all) };
        let group = |mut settings: Settings, nodes: &[&FoundNode]| {
            settings.retain(|path, _| !defaults.contains_key(path));
            let hosts = nodes
                .iter()
                .map(|it| json!({"address": it.address(), "nodeIP": it.address(), "name": it.object.name_any()}));
            settings.insert(vec!["hosts".into()], hosts.collect());
            nest(&settings)
        };

        let mut named = BTreeMap::new();
        for (settings, nodes) in groups {
            let role = settings.keys().find_map(|path| path.last()?.strip_prefix("node-role.kubernetes.io/"));
            let stem = role.unwrap_or("workers").replace(['.', '_'], "-").to_lowercase();
            let mut names = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}-{n}")));
            named.insert(names.find(|name| !named.contains_key(name)).unwrap_or_default(), group(settings, &nodes));
        }
        shared.extend(self.control_plane_settings());
        vec![
            ("defaults", nest(&defaults)),
            ("controlPlane", group(shared, &control_plane)),
            ("nodeGroups", json!(named)),
        ]
    }

    fn node_settings(&mut self, node: &FoundNode) -> Settings {
        let minor =
            (version::minor(self.found.version()) as u32).clamp(*Catalog::minors().start(), *Catalog::minors().end());
        let fields = Catalog::for_minor(minor).expect("it is within the catalogs").kubelet_fields();
        let mut settings = Settings::new();
        for (path, value) in node.kubelet.as_ref().map(leaves).unwrap_or_default() {
            let is_default =
                Field::default_at(fields, &path).map_or(is_zero(value), |default| equivalent(default, value));
            let shared = path.iter().fold(&self.found.kubelet, |shared, key| &shared[key]);
            // kubeadm writes many defaults as zeros.
            let departs = !is_zero(shared) && *shared != "0s" && !equivalent(shared, value);
            // In a spec, serverTLSBootstrap would give the API server a flag, and adoption restarts nothing.
            if (!is_default || departs)
                && !["providerID", "kind", "apiVersion", "serverTLSBootstrap"].contains(&&*path[0])
            {
                settings.insert([vec!["kubelet".into()], path].concat(), value.clone());
            }
        }
        let thresholds = node.kubelet.iter().flat_map(|config| config["evictionHard"].as_object());
        if thresholds.flatten().count() < fields["evictionHard"].default.iter().flat_map(leaves).count() {
            let cause = "it lacks some default thresholds, which kubeplumb brings back at the kubelet's next change; set them to 0% to stay without";
            self.leave_out(&node_place(node), &["kubelet.evictionHard".into()], cause);
        }

        // Kubernetes and cloud controllers keep these.
        let is_own = |key: &str| match key.split_once('/') {
            Some(("node-role.kubernetes.io", role)) => role != "control-plane",
            Some((domain, _)) => !domain.ends_with("kubernetes.io") && !domain.ends_with("k8s.io"),
            None => true,
        };
        let labels = node.object.labels().iter().filter(|(key, _)| is_own(key));
        settings.extend(labels.map(|(key, value)| (vec!["labels".into(), key.clone()], value.as_str().into())));
        let taints = node.object.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).filter(|it| is_own(&it.key));
        let taints = taints.map(|it| kubeplumb_protocol::Taint {
            key: it.key.clone(),
            value: it.value.clone(),
            effect: it.effect.clone(),
        });
        let taints: Vec<String> = taints.map(|taint| taint.to_string()).collect();
        settings.extend((!taints.is_empty()).then(|| (vec!["taints".into()], taints.into())));
        self.expressible(settings, &node_place(node))
    }

    fn control_plane_settings(&mut self) -> Settings {
        let from = &self.found.configuration;
        let mut settings = Settings::new();
        let mut put = |path: &[&str], value: &Value| {
            let path: Vec<String> = path.iter().map(|&key| key.into()).collect();
            // A flag that is given again becomes a list.
            match settings.get_mut(&path) {
                Some(Value::Array(values)) => values.push(value.clone()),
                Some(first) => *first = json!([first.take(), value]),
                None if !is_zero(value) => drop(settings.insert(path, value.clone())),
                None => {}
            }
        };
        put(&["endpoint"], &from["controlPlaneEndpoint"]);
        put(&["certSANs"], &from["apiServer"]["certSANs"]);
        if from["certificateValidityPeriod"] != "8760h0m0s" {
            put(&["certificateValidity"], &from["certificateValidityPeriod"]);
        }
        for component in Component::CONTROL_PLANE {
            let (key, section) = (component.key(), &from[component.key()]);
            let section = if component == Component::Etcd { &section["local"] } else { section };
            for (list, part) in [("extraArgs", "flags"), ("extraEnvs", "env")] {
                for pair in section[list].as_array().into_iter().flatten() {
                    put(&[key, part, pair["name"].as_str().unwrap_or_default()], &pair["value"]);
                }
            }
            put(&[key, "volumes"], &section["extraVolumes"]);
        }
        self.expressible(settings, CONFIGURATION)
    }

    fn expressible(&mut self, mut settings: Settings, place: &str) -> Settings {
        settings.retain(|path, value| {
            let mut group = nest(&[(path.clone(), value.clone())].into());
            group["hosts"] = json!(["host"]);
            let spec = json!({
                "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "probe", "kubernetes": self.found.version(),
                "provider": {"ssh": {}}, "controlPlane": group,
            });
            let refusal = self.refusals.entry(spec.to_string()).or_insert_with_key(|text| {
                let findings = kubeplumb_spec::parse("", text, Path::new("/")).findings;
                findings.into_iter().find(|it| it.severity == Severity::Error && it.rule != "unsupported-version")
            });
            match refusal.clone() {
                None if !is_kubeadms(path) || !self.kubeadm_keeps(&path[1..], value) => return true,
                None => {}
                Some(_) if path.ends_with(&[NODE_MASK.into()]) => {}
                Some(_) if path[0] == "kubelet" && self.kubeadm_keeps(&path[1..], value) => {}
                Some(refusal) => self.leave_out(place, path, &refusal.message),
            }
            false
        });
        settings
    }

    fn kubeadm_keeps(&self, path: &[String], value: &Value) -> bool {
        const OF_EACH_NODE: [&str; 3] = ["containerRuntimeEndpoint", "tlsCertFile", "tlsPrivateKeyFile"];
        let is_standard = OF_EACH_NODE.contains(&&*path[0])
            && value.as_str().is_some_and(|text| {
                text.contains("/var/lib/kubelet/pki/") || text.ends_with("/run/containerd/containerd.sock")
            });
        is_standard || equivalent(path.iter().fold(&self.found.kubelet, |shared, key| &shared[key]), value)
    }

    fn leave_out(&mut self, place: &str, path: &[String], cause: &str) {
        let message = format!("the spec does not say {} as it is: {cause}", path.join("."));
        let finding =
            Diagnostic::error("not-imported", Location::line(place, 1), message, "check whether you rely on it");
        self.findings.push(finding.with_severity(Severity::Warning));
    }
}

/// A field that a spec may repeat, and need not.
fn is_kubeadms(path: &[String]) -> bool {
    path[0] == "kubelet" && (path[1] == "clusterDNS" || !own_kubelet_values(&path[1..].join(".")).is_empty())
}

fn node_place(node: &FoundNode) -> String {
    format!("node/{}", node.object.name_any())
}

fn common(all: &[Settings]) -> Settings {
    let mut shared = all.first().cloned().unwrap_or_default();
    shared.retain(|path, value| all.iter().all(|settings| settings.get(path) == Some(value)));
    shared
}

fn nest(settings: &Settings) -> Value {
    let mut nested = json!({});
    for (path, value) in settings {
        *path.iter().fold(&mut nested, |map, key| &mut map[key]) = value.clone();
    }
    nested
}
