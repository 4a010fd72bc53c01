//! The control plane's settings go through kubeadm's ClusterConfiguration, so that an upgrade keeps them.

use kubeplumb_protocol::encryption;
use kubeplumb_protocol::paths::{self, CLUSTER_CONFIGURATION};
use kubeplumb_protocol::{Bundle, Component, Probe, Reader, sha256};
use kubeplumb_spec::Network;
use kubeplumb_spec::{ComponentSettings, Flags, Spec};
use serde_json::{Value, json};

use crate::draft::{Draft, flag_value};
use crate::escape::{container_text, yaml};
use crate::{Facts, mounts};

pub type DefaultFlags = &'static [(&'static str, &'static str)];

pub fn render(draft: &mut Draft, spec: &Spec, facts: &Facts) {
    let mut components = spec.components.clone();
    let node_mask = if spec.network.ipv6.is_some() { "node-cidr-mask-size-ipv4" } else { "node-cidr-mask-size" };
    if spec.declared.contains_key("network.nodeMask") {
        let manager = components.entry(Component::ControllerManager).or_default();
        manager.flags.insert(node_mask.into(), vec![spec.network.node_mask.to_string()]);
    }
    let mut section = |component| component_section(draft, component, &components[&component], facts);
    let mut configuration = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "clusterName": spec.name,
        "kubernetesVersion": format!("v{}", facts.version),
        "controlPlaneEndpoint": facts.endpoint,
        "imageRepository": facts.image_repository,
        "networking": {
            "podSubnet": spec.network.pod_ranges(),
            "serviceSubnet": spec.network.service_ranges(),
        },
        "proxy": {"disabled": !spec.network.kube_proxy},
        "etcd": {"local": section(Component::Etcd)},
        "apiServer": section(Component::ApiServer),
        "controllerManager": section(Component::ControllerManager),
        "scheduler": section(Component::Scheduler),
    });
    if let Some(setting) = draft.bundle.settings.remove(&format!("controllerManager.flags.{node_mask}")) {
        draft.bundle.settings.insert("network.nodeMask".into(), setting);
    }
    if spec.network.dns_domain != Network::DNS_DOMAIN {
        configuration["networking"]["dnsDomain"] = spec.network.dns_domain.as_str().into();
    }
    if let Some(tag) = &facts.etcd_tag {
        configuration["etcd"]["local"]["imageTag"] = tag.as_str().into();
    }
    // The operator reaches the API through a loopback port.
    let names = spec.cert_sans.iter().map(String::as_str).chain(["127.0.0.1", "localhost"]);
    configuration["apiServer"]["certSANs"] = names.collect();
    if let Some((written, seconds)) = spec.certificate_validity.clone() {
        configuration["certificateValidityPeriod"] = format!("{seconds}s").into();
        let setting = draft.declare("certificateValidity", written, Probe::CertificateValidity { seconds });
        setting.readers = Reader::OF_CERTIFICATES.into();
    }
    draft.generate(CLUSTER_CONFIGURATION, &yaml(&configuration), None);

    for name in &spec.cert_sans {
        draft.declare(format!("certSANs.{name}"), name.as_str(), Probe::ServedName { name: name.clone() });
    }
    if let Some(is_on) = spec.encrypt_secrets {
        draft.declare(encryption::SETTING, is_on, Probe::EncryptedSecrets);
    }
    if let Some(endpoint) = &spec.endpoint {
        let name = endpoint.split(':').next().unwrap_or_default().into();
        draft.declare("endpoint", endpoint.as_str(), Probe::ServedName { name });
    }
    if let Some(tag) = &spec.etcd_tag {
        let probe = Probe::ImageTag { component: Component::Etcd };
        draft.declare(Bundle::ETCD_TAG, tag.as_str(), probe).file = Some(paths::manifest(Component::Etcd));
    }
    for (setting, range, component, flag) in [
        ("network.podCIDR", spec.network.pod_ranges(), Component::ControllerManager, "cluster-cidr"),
        ("network.serviceCIDR", spec.network.service_ranges(), Component::ApiServer, "service-cluster-ip-range"),
    ] {
        if spec.declared.contains_key(setting) {
            let probe = Probe::Flag { reader: Reader::StaticPod(component), name: flag.into() };
            draft.declare(setting, range, probe).file = Some(paths::manifest(component));
        }
    }
}

fn component_section(draft: &mut Draft, component: Component, settings: &ComponentSettings, facts: &Facts) -> Value {
    let reader = Reader::StaticPod(component);
    let manifest = paths::manifest(component);
    let key = component.key();

    let flags = with_own_flags(component, settings.flags.clone(), facts);
    for name in settings.flags.keys() {
        let probe = Probe::Flag { reader: reader.clone(), name: name.clone() };
        draft.declare_in((&manifest, &reader), format!("{key}.flags.{name}"), flag_value(&flags[name]), probe);
    }
    for (name, value) in &settings.env {
        let probe = Probe::Env { reader: reader.clone(), name: name.clone() };
        draft.declare_in((&manifest, &reader), format!("{key}.env.{name}"), value.as_str().into(), probe);
    }
    let volumes = mounts::render(draft, component, settings);

    let pair = |name: &str, value: &str| json!({"name": name, "value": container_text(value)});
    let arguments = flags.iter().flat_map(|(name, values)| values.iter().map(|value| pair(name, value)));
    let mut variables: Vec<Value> = settings.env.iter().map(|(name, value)| pair(name, value)).collect();
    // Makes the pod a new one when only a file that it reads has changed.
    let inputs: Vec<_> = draft.bundle.files.iter().filter(|(_, file)| file.readers.contains(&reader)).collect();
    if !inputs.is_empty() {
        let contents: Vec<_> = inputs.iter().map(|(path, file)| json!([path, file.content, file.mode])).collect();
        variables.push(pair("KUBEPLUMB_INPUTS", &sha256(json!(contents).to_string())));
    }

    let mounts: Value = volumes.iter().map(mounts::kubeadm_volume).collect();
    let section = json!({"extraArgs": arguments.collect::<Value>(), "extraEnvs": variables, "extraVolumes": mounts});
    draft.bundle.static_pods.insert(component, sha256(section.to_string()));
    let Value::Object(mut section) = section else { unreachable!("it was written as a map") };
    section.retain(|_, list| *list != json!([]));
    // kubeadm has no `extraVolumes` for etcd.
    if component == Component::Etcd && section.remove("extraVolumes").is_some() {
        draft.generate(paths::ETCD_PATCH, &yaml(&mounts::pod_patch(component, &volumes)), None);
    }
    section.into()
}

/// What kubeplumb passes unless the spec says otherwise.
pub fn default_flags(component: Component, of_provider: DefaultFlags) -> DefaultFlags {
    match component {
        // The first lets a load balancer move on before the listener closes. Without the second, open
        // watches keep the old process for half a minute.
        Component::ApiServer => &[("shutdown-delay-duration", "2s"), ("shutdown-watch-termination-grace-period", "2s")],
        Component::ControllerManager => of_provider,
        _ => &[],
    }
}

fn with_own_flags(component: Component, mut flags: Flags, facts: &Facts) -> Flags {
    for &(name, value) in default_flags(component, facts.controller_manager_flags) {
        flags.entry(name.into()).or_insert_with(|| vec![value.into()]);
    }
    // kubeadm drops its own value for the spec's, and this plugin is what pins a node to its group.
    if let Some(plugins) = flags.get_mut("enable-admission-plugins")
        && !plugins.iter().flat_map(|list| list.split(',')).any(|plugin| plugin == "NodeRestriction")
    {
        plugins.push("NodeRestriction".into());
    }
    flags
}
