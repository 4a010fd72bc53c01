//! The top level of a spec.

use std::collections::BTreeMap;
use std::path::Path;

use kubeplumb_syntax::yaml::Node;
use kubeplumb_syntax::{Location, Sourced};

use super::{
    add_ons, binaries, cloud_config, control_plane, groups, hosts, images, machine, network, provider, proxy, rollout,
    signers, taints, upkeep,
};
use crate::findings::{Findings, Problem};
use crate::formats::{Format, NAME};
use crate::shape::{self, Record, Shape};
use crate::target::{OLDEST_MANAGED_MINOR, Target, etcd_minor_for};
use crate::tree::{Content, Item, dotted, merge};
use crate::{Group, Provider, Spec, Version};

pub const API_VERSION: &str = "kubeplumb/v1";
pub const KIND: &str = "Cluster";

const VERSION: Format =
    Format::new("a version such as 1.34 or 1.34.3", "1.34", |text| version(text).is_some()).vetted(|text| {
        let version = version(text).filter(|version| version.minor < OLDEST_MANAGED_MINOR)?;
        let cause = format!("is {version}, but kubeplumb manages only 1.{OLDEST_MANAGED_MINOR} and newer");
        Some(Problem::new("unsupported", cause, format!("use 1.{OLDEST_MANAGED_MINOR} or a newer version")))
    });

pub fn shape(target: Target) -> Shape {
    let group = groups::shape(target);
    Record::new("a top-level key of a spec")
        .required("apiVersion", Shape::Choice(&[API_VERSION]), "The version of the spec's format.")
        .required("kind", Shape::Choice(&[KIND]), "What the file describes.")
        .required("name", Shape::Text(&NAME), "The cluster's name.")
        .required("kubernetes", Shape::Text(&VERSION), "A minor alone keeps the patch that the cluster runs.")
        .described("provider", provider::shape(), "Where the nodes run.")
        .described("network", network::shape(target), "Address ranges and the pod network.")
        .described("proxy", proxy::shape(), "The HTTP proxy through which containerd pulls images.")
        .described("images", images::shape(), "Images for the nodes.")
        .described("binaries", binaries::shape(), "Where the Kubernetes binaries come from.")
        .described("rollout", rollout::shape(), "How fast a change spreads, and what it must pass.")
        .described("addons", add_ons::shape(), "Manifests and Helm charts, by name.")
        .described(
            "backups",
            upkeep::backups_shape(),
            "Scheduled backups. A new cluster takes them unless this is false.",
        )
        .described(
            "maintenance",
            upkeep::maintenance_shape(),
            "What the cluster may do to its nodes unasked, and when.",
        )
        .described("signers", signers::shape(), "The OpenSSH public keys that may publish releases.")
        .described("hardening", Shape::Choice(&["cis"]), "The CIS Kubernetes Benchmark's settings, as defaults.")
        .described("defaults", group.clone().defined_as("group"), "Settings for every group and the control plane.")
        .described("controlPlane", control_plane::shape(group.clone(), target), "The group named control-plane.")
        .described("nodeGroups", groups::by_name(group.defined_as("group")), "The groups of workers, by name.")
        .described("cloudConfig", cloud_config::shape(), "Section, key and value, added to the derived cloud config.")
        .into()
}

/// What it returns is whole only if it reported no error.
pub fn read(document: &Node, folder: &Path, findings: &mut Findings) -> Option<Spec> {
    let written = document.get("kubernetes").and_then(Node::as_str).and_then(version);
    let kubernetes = written.filter(|version| version.minor >= OLDEST_MANAGED_MINOR);
    let target = kubernetes
        .map_or(Target::AnyKnown, |Version { minor, .. }| Target::Minor { minor, etcd: etcd_minor(document, minor) });
    let checked = shape::check(&shape(target), document, findings);

    let mut outside = checked.clone();
    if let Content::Map(entries) = &mut outside.content {
        entries.retain(|key, _| !["defaults", "controlPlane", "nodeGroups"].contains(&key.as_str()));
    }
    let outside = merge(None, &outside, findings);
    let merged = groups::merged(&checked, findings);
    let provider = provider::read(outside.get("provider"), folder, findings);
    provider::refuse_foreign_keys(&provider, &outside, &merged, findings);
    let mut groups = groups::read(&merged, &provider, folder, findings);
    taints::read_emptied(&checked, &mut groups[0]);
    if matches!(provider, Provider::Ssh(_)) {
        hosts::check(&groups, &merged[0].1, findings);
    }
    machine::check(outside.text_of("name").unwrap_or_default(), &provider, &groups, &merged, findings);
    let endpoint = control_plane::endpoint(&merged[0].1, &mut groups[0].origins);
    let certificate_validity = control_plane::certificate_validity(&merged[0].1, &mut groups[0].origins);
    let encrypt_secrets = control_plane::encrypt_secrets(&merged[0].1, &mut groups[0].origins, findings);
    let (mut cert_sans, mut components) = control_plane::read(&merged[0].1, &mut groups[0].origins, findings);
    let virtual_ip = super::virtual_ip::read(&merged[0].1, &mut groups[0].origins, &mut cert_sans);
    control_plane::verify_kubelets(&mut components, &mut groups);

    images::check_etcd(&outside, target, findings);
    let archives = outside.find(&["images", "archives"]).map_or(&[][..], Item::items);
    let archive = |item: &Item| Some(Sourced { value: folder.join(item.text()?), at: item.at.clone() });
    let nodes = groups.iter().map(Group::most).sum();
    let network = network::read(&outside, &provider, nodes, findings);
    network::check_allocation(&merged[0].1, &network, findings);
    virtual_ip.into_iter().for_each(|address| super::virtual_ip::check(address, &groups, &network, findings));
    let signers = outside.get("signers").map(|item| signers::read(item, findings));
    let proxy = outside.get("proxy").and_then(|item| proxy::read(item, findings));
    let backups = upkeep::backups(&outside, folder, &mut groups[0], findings);
    let mut declared = BTreeMap::new();
    declare(&outside, "", &mut declared);
    Some(Spec {
        name: outside.text_of("name")?.to_owned(),
        kubernetes: kubernetes?,
        provider,
        network,
        proxy,
        image_archives: archives.iter().filter_map(archive).collect(),
        image_repository: outside.find(&["images", "repository"]).and_then(Item::text).map(String::from),
        etcd_tag: outside.find(&["images", "etcdTag"]).and_then(Item::text).map(String::from),
        cloud_controller_image: outside.find(&["images", "cloudController"]).and_then(Item::text).map(String::from),
        cloud_config: cloud_config::read(&outside),
        binaries: binaries::read(outside.get("binaries"), folder),
        rollout: rollout::read(outside.get("rollout"), findings),
        add_ons: add_ons::read(&outside, folder, findings),
        backups,
        maintenance: upkeep::maintenance(&outside, findings),
        signers,
        is_hardened: outside.text_of("hardening").is_some(),
        endpoint,
        virtual_ip,
        cert_sans,
        encrypt_secrets,
        certificate_validity,
        components,
        groups,
        declared,
    })
}

/// It is needed to check the document, so it is read before that.
fn etcd_minor(document: &Node, kubernetes: u32) -> u32 {
    let has_real_machines = document.get("provider").is_some_and(|provider| {
        let is = |name: &&str| provider.get(name).is_some() || provider.as_str() == Some(name);
        ["ssh"].iter().chain(&super::cloud::NAMES).any(is)
    });
    let tag = document.get("images").and_then(|images| images.get("etcdTag")?.as_str());
    etcd_minor_for(kubernetes, tag, has_real_machines)
}

fn version(text: &str) -> Option<Version> {
    let number = |digits: &str| digits.parse::<u32>().ok().filter(|number| number.to_string() == digits);
    match text.strip_prefix('v').unwrap_or(text).split('.').collect::<Vec<_>>()[..] {
        ["1", minor] => Some(Version { minor: number(minor)?, patch: None }),
        ["1", minor, patch] => Some(Version { minor: number(minor)?, patch: Some(number(patch)?) }),
        _ => None,
    }
}

fn declare(item: &Item, prefix: &str, declared: &mut BTreeMap<String, Location>) {
    for (key, inner) in item.entries() {
        let name = dotted(prefix, key);
        declare(inner, &name, declared);
        declared.insert(name, inner.at.clone());
    }
}
