//! One setting's way from the spec to each node's process.

use anyhow::{Result, bail, ensure};
use kubeplumb_catalog::{Catalog, Component, Field, etcd_flags};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_infra::Layout;
use kubeplumb_protocol::{DriftKind, Observation, Reader};
use kubeplumb_spec::Spec;
use kubeplumb_syntax::{Location, Sourced, suggest};
use serde::Serialize;
use serde_json::Value;

use crate::{ClusterHandle, desired, verify};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub setting: String,
    /// What the program would use if nothing set it.
    pub built_in_default: Option<Value>,
    /// What kubeplumb passes instead, if the spec does not set it.
    pub kubeplumb_default: Option<Value>,
    pub groups: Vec<InGroup>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InGroup {
    pub group: String,
    pub declared: Value,
    pub declared_at: Option<Location>,
    /// The value under `defaults` that it replaced.
    pub overrode: Option<Sourced<String>>,
    pub file: Option<String>,
    pub read_by: Vec<String>,
    pub nodes: Vec<OnNode>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OnNode {
    pub node: String,
    pub shadowed_by: Vec<String>,
    #[serde(flatten)]
    pub seen: Observation,
}

pub fn run(spec: &Spec, cluster: &ClusterHandle, name: &str, only: Option<&str>) -> Result<Explanation> {
    let (api, snapshot) = cluster.open()?;
    let desired = desired::for_cluster(spec, cluster, &api, &snapshot)?;
    let chosen = |member: &&NodeInfo| only.is_none_or(|only| member.name == only);
    let nodes: Vec<&NodeInfo> = snapshot.nodes.iter().filter(chosen).collect();
    let all: Vec<&str> = snapshot.nodes.iter().map(|member| member.name.as_str()).collect();
    ensure!(!nodes.is_empty(), "there is no node `{}`; the nodes are {}", only.unwrap_or_default(), all.join(", "));

    let built_in_default = built_in_default(spec, name);
    let declared_in = |group: &str| desired.groups.get(group)?.bundle.settings.get(name);
    let proofs = api.challenge(nodes.iter().copied().filter(|member| declared_in(&member.group).is_some()))?;
    let mut groups = Vec::new();
    for group in spec.groups.iter().filter(|group| only.is_none() || nodes[0].group == group.name) {
        let Some(setting) = declared_in(&group.name) else { continue };
        let on_node = |member: &&NodeInfo| {
            let proof = proofs.get(&member.name);
            let drift = proof.iter().flat_map(|proof| &proof.drift);
            let shadows = drift.filter(|item| item.kind == DriftKind::Shadowed && item.subject == name);
            OnNode {
                node: member.name.clone(),
                shadowed_by: shadows.map(|item| item.message.clone()).collect(),
                seen: verify::judge(name, &setting.declared, proof),
            }
        };
        let origin = group.origins.get(name);
        groups.push(InGroup {
            group: group.name.clone(),
            declared: setting.declared.clone(),
            declared_at: origin.map(|origin| &origin.at).or(spec.declared.get(name)).cloned(),
            overrode: origin.and_then(|origin| origin.overrode.clone()),
            file: setting.file.clone(),
            read_by: setting.readers.iter().map(Reader::to_string).collect(),
            nodes: nodes.iter().filter(|member| member.group == group.name).map(on_node).collect(),
        });
    }
    let known = || desired.groups.values().flat_map(|group| group.bundle.settings.keys()).map(String::as_str);
    if groups.is_empty() && built_in_default.is_none() && !known().any(|known| known == name) {
        let in_a_section =
            || known().find(|known| known.split('.').skip(1).any(|part| suggest::closest(name, [part]).is_some()));
        let likely =
            suggest::closest(name, known()).or_else(in_a_section).map(|likely| format!("; did you mean `{likely}`?"));
        bail!("the spec declares no setting `{name}`{}", likely.unwrap_or_default());
    }
    Ok(Explanation { setting: name.into(), built_in_default, kubeplumb_default: kubeplumb_default(spec, name), groups })
}

fn flag_in(name: &str) -> Option<(Component, &str)> {
    let flag_of =
        |component: Component| Some((component, name.strip_prefix(component.key())?.strip_prefix(".flags.")?));
    let of_kubelet = name.strip_prefix("kubeletFlags.").map(|flag| (Component::Kubelet, flag));
    of_kubelet.or_else(|| Component::CONTROL_PLANE.into_iter().find_map(flag_of))
}

fn kubeplumb_default(spec: &Spec, name: &str) -> Option<Value> {
    let (component, flag) = flag_in(name)?;
    let of_provider = Layout::of(spec, &spec.kubernetes.to_string()).controller_manager_flags;
    let mut defaults = kubeplumb_render::default_flags(component, of_provider).iter();
    defaults.find(|(name, _)| *name == flag).map(|&(_, value)| value.into())
}

fn built_in_default(spec: &Spec, name: &str) -> Option<Value> {
    let catalog = Catalog::for_minor(spec.kubernetes.minor)?;
    if let Some(path) = name.strip_prefix("kubelet.") {
        // The last element may be a map's key, with dots of its own.
        let default = |length| Field::default_at(catalog.kubelet_fields(), &Vec::from_iter(path.splitn(length, '.')));
        return (1..=path.split('.').count()).find_map(default).cloned();
    }
    let (component, flag) = flag_in(name)?;
    let flags = if component == Component::Etcd { etcd_flags(spec.etcd_minor())? } else { catalog.flags(component) };
    flags.get(flag)?.default.clone().map(Value::from)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const SSH: &str = "provider: {ssh: {user: admin}}\ncontrolPlane: {hosts: [cp1.example.com]}\n";

    fn spec(rest: &str) -> Spec {
        let text = format!("apiVersion: kubeplumb/v1\nkind: Cluster\nname: a\nkubernetes: '1.34'\n{rest}");
        kubeplumb_spec::parse("cluster.yaml", &text, Path::new("/")).spec.unwrap()
    }

    #[test]
    fn a_flag_that_kubeplumb_passes_is_not_said_to_have_its_built_in_default() {
        let burst = "controllerManager.flags.kube-api-burst";
        assert_eq!(kubeplumb_default(&spec("provider: local\n"), burst), Some(Value::from("200")));
        assert_eq!(kubeplumb_default(&spec(SSH), burst), None);
        assert_eq!(kubeplumb_default(&spec(SSH), "apiServer.flags.shutdown-delay-duration"), Some(Value::from("2s")));
    }

    #[test]
    fn the_defaults_of_etcd_are_those_of_the_version_that_runs() {
        let default = |rest: &str, flag: &str| built_in_default(&spec(rest), &format!("etcd.flags.{flag}"));
        let tagged = |tag: &str| format!("{SSH}images: {{etcdTag: {tag}}}\n");
        // It came with etcd 3.6.
        let new = "discovery-insecure-transport";
        assert_eq!(default(SSH, new), Some(Value::from("true")));
        assert_eq!(default(&tagged("3.5.16-0"), new), None);
        assert_eq!(default("provider: local\n", new), None);
        assert_eq!(default(SSH, "logger"), Some(Value::from("zap")));
        assert_eq!(default(&tagged("3.4.13-0"), "logger"), Some(Value::from("capnslog")));
    }
}
