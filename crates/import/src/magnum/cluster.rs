//! What concerns the whole cluster: its version, its networks and its cloud.

use serde_json::json;

use super::Layers;
use crate::data::{Data, Origin, or_default};
use crate::draft::{CONTROL_PLANE, Draft, Need, Topic};
use crate::{Given, proxy};

const OPENSTACK: &str = "provider.openstack";
const BALANCER: &str = "cloudConfig.LoadBalancer";

pub fn translate(draft: &mut Draft, given: &Given, whole: &Layers, cluster: Option<&Data>) {
    let version = whole.label(draft, "kube_tag").or_else(|| cluster?.get("coe_version"));
    let version = version.and_then(|version| managed_version(draft, version));
    draft.identify(given, cluster.and_then(|cluster| cluster.get("name")), version);
    provider(draft, whole);
    network(draft, whole);
    kube_proxy(draft, whole);
    let [http, https, direct] = ["http_proxy", "https_proxy", "no_proxy"].map(|key| whole.field(draft, &[key]));
    proxy::translate(draft, http, https, direct);

    for (label, key) in [("octavia_provider", "lb-provider"), ("octavia_lb_algorithm", "lb-method")] {
        let value = whole.label(draft, label);
        draft.copy(BALANCER, key, value);
    }
    if let Some(check) = whole.label(draft, "octavia_lb_healthcheck") {
        draft.switch(check).inspect(|&on| draft.put(BALANCER, "create-monitor", on, &check.origin));
    }
    if let Some(names) = whole.label(draft, "api_server_cert_sans") {
        draft.words(names).into_iter().for_each(|(name, from)| draft.push(CONTROL_PLANE, "certSANs", name, from));
    }
}

fn managed_version<'a>(draft: &mut Draft, tag: &'a Data) -> Option<(String, &'a Origin)> {
    let text = draft.text(tag)?;
    let found = pattern!(r"^v?(1\.([0-9]+)(?:\.[0-9]+)?)(?:[-+_].*)?$").captures(&text).map(|found| found.extract().1);
    let oldest = kubeplumb_spec::OLDEST_MANAGED_MINOR;
    let managed = found.filter(|[_, minor]| minor.parse().is_ok_and(|minor: u32| minor >= oldest));
    if managed.is_none() {
        let message = format!("{} is `{text}`, and kubeplumb manages only 1.{oldest} and newer", tag.origin);
        draft.warn(
            "unsupported-version",
            &tag.origin,
            message,
            "the spec is for a new cluster: move the workloads to it",
        );
    }
    managed.map(|[version, _]| (version.to_owned(), &tag.origin))
}

fn provider(draft: &mut Draft, whole: &Layers) {
    draft.fix("provider", "openstack", json!({}));
    let fields: [(&str, &[&str]); 4] = [
        ("keypair", &["keypair", "keypair_id"]),
        ("externalNetwork", &["external_network_id"]),
        ("network", &["fixed_network"]),
        ("subnet", &["fixed_subnet"]),
    ];
    for (key, names) in fields {
        let value = whole.field(draft, names);
        draft.copy(OPENSTACK, key, value);
    }
    let range = whole.label(draft, "fixed_subnet_cidr").or_else(|| whole.label(draft, "fixed_network_cidr"));
    draft.copy(OPENSTACK, "nodeCIDR", range);
    let lists = [
        ("dnsNameservers", whole.field(draft, &["dns_nameserver"])),
        ("allowFrom", whole.label(draft, "master_lb_allowed_cidrs")),
    ];
    for (key, list) in lists.into_iter().filter_map(|(key, list)| Some((key, list?))) {
        draft.words(list).into_iter().for_each(|(item, from)| draft.push(OPENSTACK, key, item, from));
    }

    let driver = whole.field(draft, &["volume_driver"]);
    draft.copy(OPENSTACK, "volumeDriver", driver);
    match whole.label(draft, "cinder_csi_enabled").filter(|it| it.is_on() == Some(true)) {
        Some(csi) if driver.is_none() => draft.put(OPENSTACK, "volumeDriver", "cinder", &csi.origin),
        Some(csi) => draft.note(Topic::ALREADY_SO, &csi.origin),
        None => {}
    }
}

fn network(draft: &mut Draft, whole: &Layers) {
    let driver = whole.field(draft, &["network_driver"]).and_then(|driver| Some((draft.text(driver)?, &driver.origin)));
    let name = driver.as_ref().map_or("flannel", |(name, _)| name);
    let label = match name {
        "flannel" => "flannel_network_cidr",
        "cilium" => "cilium_ipv4pool",
        _ => "calico_ipv4pool",
    };
    let ranges = [
        ("podCIDR", label, "10.100.0.0/16", "the pods' range"),
        ("serviceCIDR", "service_cluster_ip_range", "10.254.0.0/16", "the Services' range"),
    ];
    for (key, label, default, what) in ranges {
        let range = or_default(whole.label(draft, label).cloned(), label, default);
        draft.require("network", key, Some(&range), Need::new(what, default));
    }
    let domain = whole.label(draft, "dns_cluster_domain");
    draft.copy("network.dns", "domain", domain);
    if name == "flannel"
        && let Some(length) = whole.label(draft, "flannel_network_subnetlen")
    {
        match length.count() {
            Some(bits) => draft.put("network", "nodeMask", bits, &length.origin),
            None => draft.leave_out(&length.origin, "is no number", "set `network.nodeMask`"),
        }
    }
    if let Some((name, from)) = &driver {
        draft.put("network", "plugin", if name == "flannel" { "flannel" } else { "none" }, from);
        if name != "flannel" {
            let message = format!("{from} is `{name}`, a pod network that kubeplumb does not install");
            draft.warn("changed-meaning", from, message, "list it under `addons`, or set `network.plugin: flannel`");
        }
    }
}

fn kube_proxy(draft: &mut Draft, whole: &Layers) {
    const SECTION: &str = "network.kubeProxy";
    let Some(options) = whole.label(draft, "kubeproxy_options") else { return };
    let (text, from) = (draft.text(options).unwrap_or_default(), &options.origin);
    for option in text.split("--").map(str::trim).filter(|option| !option.is_empty()) {
        match option.split_once(['=', ' ']).unwrap_or((option, "true")) {
            ("proxy-mode", mode) => draft.put(SECTION, "mode", mode, from),
            ("metrics-bind-address", address) => draft.put(SECTION, "metricsBindAddress", address, from),
            ("ipvs-scheduler", name) => draft.put("network.kubeProxy.ipvs", "scheduler", name, from),
            ("ipvs-strict-arp", is_on) => draft.put("network.kubeProxy.ipvs", "strictARP", is_on == "true", from),
            (flag, _) => {
                let cause = format!("has `--{flag}`, which is not kept");
                draft.leave_out(from, &cause, "set its field under `network.kubeProxy`");
            }
        }
    }
}
