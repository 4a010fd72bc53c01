//! Runs doctor's rules on the node that a bundle would make, and puts each finding at its line in the spec.

use std::collections::BTreeMap;

use kubeplumb_model::document::Document;
use kubeplumb_model::{Extent, Files, Overlay};
use kubeplumb_protocol::paths::{self, CLUSTER_CONFIGURATION};
use kubeplumb_protocol::{Bundle, Component};
use kubeplumb_render::Rendered;
use kubeplumb_spec::{Group, Plugin, Spec};
use kubeplumb_syntax::{Diagnostic, Location, Severity};
use serde_json::{Value, json};

/// What a node has from its packages and from kubeadm, as far as the rules ask.
const BASE: [(&str, &str); 3] = [
    (
        "/usr/lib/systemd/system/kubelet.service",
        "[Service]\nEnvironment=KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml\nExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS\n",
    ),
    ("/usr/lib/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd\n"),
    (
        "/var/lib/kubelet/config.yaml",
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: systemd\n",
    ),
];
/// Each with its key in a spec, and the flags of kubeadm's own that a spec's can clash with.
const COMPONENTS: [(Component, &str, &[&str]); 4] = [
    (Component::ApiServer, "apiServer", &[]),
    (
        Component::ControllerManager,
        "controllerManager",
        &["cluster-signing-cert-file=/ca.crt", "cluster-signing-key-file=/ca.key"],
    ),
    (Component::Scheduler, "scheduler", &["kubeconfig=/etc/kubernetes/scheduler.conf"]),
    (Component::Etcd, "etcd", &[]),
];

/// Whatever is wrong with a spec's own settings is an error, also where the program would run on without them.
pub fn of_spec(spec: &Spec, rendered: &BTreeMap<String, Rendered>) -> Vec<Diagnostic> {
    let mut findings: Vec<Diagnostic> = Vec::new();
    for group in &spec.groups {
        let bundle = &rendered[&group.name].bundle;
        let files = node_of(spec, bundle);
        for finding in examine(bundle, &files) {
            let Some(at) = origin(&finding, group, &files) else { continue };
            let finding = Diagnostic::error(finding.rule, at, finding.message, finding.help);
            // One under `defaults` turns up in every group.
            findings.extend((!findings.contains(&finding)).then_some(finding));
        }
    }
    findings
}

/// The messages for what is wrong with a bundle that the cluster has already.
pub fn of_bundle(spec: &Spec, bundle: &Bundle) -> impl Iterator<Item = String> + use<> {
    examine(bundle, &node_of(spec, bundle)).map(|finding| finding.message)
}

/// By the bundle's own version, since what only a new version refuses is not yet run.
fn examine(bundle: &Bundle, files: &Overlay) -> impl Iterator<Item = Diagnostic> + use<> {
    let minor = bundle.version().and_then(|version| kubeplumb_model::version::minor(version, 1));
    let counts = |finding: &Diagnostic| match finding.rule {
        "not-examined" => false,
        // kubeadm passes the scheduler that flag, whatever its configuration says.
        "config-overrides-flag" if finding.message.contains("--kubeconfig") => false,
        _ => finding.severity != Severity::Note,
    };
    kubeplumb_doctor::examine(files, Extent::Partial, minor).findings.into_iter().filter(counts)
}

/// Secret files are left out. The agent judges those, on the node.
fn node_of(spec: &Spec, bundle: &Bundle) -> Overlay<'static> {
    let mut files = Overlay::default();
    BASE.into_iter().for_each(|(path, text)| files.write(path, text));
    if spec.network.plugin != Plugin::None {
        files.write(
            "/run/flannel/subnet.env",
            format!("FLANNEL_SUBNET={}/{}\n", spec.network.pod_cidr.network(), spec.network.node_mask),
        );
    }
    for path in bundle.files.keys() {
        bundle.text(path).into_iter().for_each(|text| files.write(path, text));
    }
    let Some(cluster) = Document::load(&files, CLUSTER_CONFIGURATION).and_then(|it| it.root) else { return files };
    let cluster = cluster.to_json();
    for (component, key, own) in COMPONENTS {
        let (section, version) = match component {
            Component::Etcd => (&cluster[key]["local"], format!("3.{}.0", spec.etcd_minor())),
            _ => (&cluster[key], "latest".into()),
        };
        files.write(&paths::manifest(component), format!("{:#}", manifest(component, &version, section, own)));
    }
    files
}

fn manifest(component: Component, version: &str, section: &Value, own: &[&str]) -> Value {
    let items = |key: &str| section[key].as_array().into_iter().flatten();
    let own = own.iter().map(|flag| format!("--{flag}"));
    let extra =
        items("extraArgs").filter_map(|it| Some(format!("--{}={}", it["name"].as_str()?, it["value"].as_str()?)));
    let command: Vec<String> = [component.program().into()].into_iter().chain(own).chain(extra).collect();
    let root = json!({"name": "(host)", "hostPath": "/", "mountPath": "/"});
    let (mounts, volumes): (Vec<_>, Vec<_>) = items("extraVolumes")
        .chain([&root])
        .map(|it| {
            (
                json!({"name": it["name"], "mountPath": it["mountPath"]}),
                json!({"name": it["name"], "hostPath": {"path": it["hostPath"]}}),
            )
        })
        .unzip();
    let mut container =
        json!({"name": "main", "image": format!("image:{version}"), "command": command, "volumeMounts": mounts});
    container["env"] = items("extraEnvs").cloned().collect();
    if component == Component::ApiServer {
        for (probe, path) in [("livenessProbe", "/livez"), ("readinessProbe", "/readyz")] {
            container[probe] = json!({"httpGet": {"path": path, "port": 6443, "scheme": "HTTPS"}});
        }
    }
    let spec = json!({"containers": [container], "volumes": volumes});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": component.program()}, "spec": spec})
}

/// The setting that wrote the finding's line, or else one that its message names. `None` for kubeplumb's own lines.
fn origin(Diagnostic { at, message, .. }: &Diagnostic, group: &Group, files: &Overlay) -> Option<Location> {
    if let Some(file) = group.origins.get(&format!("files.{}", at.file)) {
        return Some(file.at.clone());
    }
    let section = match COMPONENTS.iter().find(|(component, ..)| paths::manifest(*component) == at.file) {
        Some((_, key, _)) => key,
        None => ["kubelet", "containerd", "sysctl"].into_iter().find(|name| at.file.contains(name))?,
    };
    let text = files.read(&at.file).ok()?;
    let rest: String = text.lines().nth(at.line.checked_sub(1)?)?.chars().skip(at.column.saturating_sub(1)).collect();
    let words = |text: &str| -> Vec<String> {
        let words =
            text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).map(|word| word.trim_matches(['-', '.']));
        words.filter(|word| !word.is_empty()).map(|word| format!(".{word}.")).collect()
    };
    let settings = || group.origins.iter().filter(|(name, _)| name.starts_with(section));
    let mut keys = words(&rest).into_iter().take(1).chain(words(message));
    keys.find_map(|key| settings().find(|(name, _)| format!("{name}.").contains(&key))).map(|(_, it)| it.at.clone())
}
