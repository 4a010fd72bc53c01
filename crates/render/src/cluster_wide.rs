//! Settings from outside the groups, which every node shares.

use kubeplumb_protocol::containerd::{CRI, get};
use kubeplumb_protocol::paths::{CONTAINERD_CONFIG, CONTAINERD_UNIT};
use kubeplumb_protocol::{Bundle, Component, Disruption, Probe, Reader, network_policy};
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Proxy, Spec};

use crate::Facts;
use crate::draft::{Draft, leaves};
use crate::escape::unit_word;

pub fn render(draft: &mut Draft, spec: &Spec, facts: &Facts) {
    let pods = Component::CONTROL_PLANE.into_iter().filter(|_| draft.bundle.group == CONTROL_PLANE_GROUP);
    let readers = pods.map(Reader::StaticPod).chain([Reader::Kubelet]).collect();
    let version = draft.declare(Bundle::VERSION, facts.version.as_str(), Probe::Version);
    (version.readers, version.disruption) = (readers, Disruption::Drain { state_files: Vec::new() });
    if spec.declared.contains_key("network.kubeProxy") {
        draft.declare("network.kubeProxy", spec.network.kube_proxy, Probe::KubeProxy);
    }
    for (path, value) in leaves(&spec.network.kube_proxy_fields) {
        draft.declare(format!("network.kubeProxy.{}", path.join(".")), value.clone(), Probe::KubeProxyField { path });
    }
    if spec.network.policy == Some(true) {
        draft.declare(network_policy::SETTING, true, Probe::AddOn { container: network_policy::CONTAINER.into() });
    }
    if let Some(ipv6) = spec.network.ipv6 {
        let allocation = spec.components[&Component::ControllerManager].flags.get("allocate-node-cidrs");
        match allocation.is_some_and(|values| values == &["false"]) {
            true => draft.declare("network.dualStack", true, Probe::Ipv6Address),
            false => draft.declare("network.podCIDR.ipv6", ipv6.pods.to_string(), Probe::Ipv6Pods),
        };
    }
    if spec.declared.contains_key("network.dns.domain") {
        let probe = Probe::KubeletField { path: vec!["clusterDomain".into()], omits_zero: false };
        draft.declare("network.dns.domain", spec.network.dns_domain.as_str(), probe);
    }
    for (name, archive) in facts.images.clone() {
        let (setting, declared) =
            (format!("images.archives.{name}"), format!("from the archive with sha256 {archive:.12}"));
        draft.declare(setting, declared, Probe::Image { name, archive });
    }
    if spec.image_repository.is_some() {
        // Every pod's sandbox comes from there.
        let path = ["plugins", CRI, "sandbox_image"].map(String::from).to_vec();
        let image = get(&facts.containerd_base, &path).clone();
        let place = (CONTAINERD_CONFIG, &Reader::Containerd);
        draft.declare_in(place, "images.repository".into(), image, Probe::Containerd { path });
    }
    if let Some(settings) = &spec.proxy {
        proxy(draft, settings, spec, facts);
    }
}

/// Only containerd talks to the outside, so only it gets the proxy.
fn proxy(draft: &mut Draft, proxy: &Proxy, spec: &Spec, facts: &Facts) {
    let mut direct = proxy.no_proxy.clone();
    direct.extend(["localhost", "127.0.0.1", ".svc", &format!(".{}", spec.network.dns_domain)].map(String::from));
    direct.extend(facts.node_network.clone());
    direct.extend(spec.network.ranges().iter().map(ToString::to_string));

    let mut unit = String::from("[Service]\n");
    for (key, variable, value) in [
        ("http", "HTTP_PROXY", proxy.http.clone()),
        ("https", "HTTPS_PROXY", proxy.https.clone()),
        ("noProxy", "NO_PROXY", Some(direct.join(","))),
    ] {
        let Some(value) = value else { continue };
        unit.push_str(&format!("Environment={}\n", unit_word(&format!("{variable}={value}"))));
        let probe = Probe::Env { reader: Reader::Containerd, name: variable.into() };
        draft.declare_in((CONTAINERD_UNIT, &Reader::Containerd), format!("proxy.{key}"), value.into(), probe);
    }
    draft.generate(CONTAINERD_UNIT, &unit, Some(Reader::Containerd));
}
