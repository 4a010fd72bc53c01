use kubeplumb_catalog::{Component, Entry, overlay};
use kubeplumb_model::Node;
use kubeplumb_model::config::{Config, Format};
use kubeplumb_model::document::leaves;
use kubeplumb_model::launch::nearest_catalog;
use kubeplumb_model::shape::{Family, Fault, Mismatch, Shape, dotted, slip_for};
use kubeplumb_syntax::Severity;

use super::{Needs, Rule};
use crate::Findings;
use crate::values::is_placeholder;
use crate::wording::{list, name_in, other_version, short};

pub const RULE: Rule = Rule {
    name: "key-unknown",
    summary: "A config file has a key that its reader ignores",
    explanation: "The kubelet, kube-proxy, containerd, k3s, RKE2, OpenShift and the cloud providers all skip a key \
        that they do not know, at most with a line in the log. The usual causes are spelling, case, the \
        wrong indentation or table, and a key from another version. The scheduler exits on one, and so does the API \
        server in most of its files.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for config in &node.configs {
        for mismatch in config.mismatches() {
            let Fault::UnknownKey { meant, belongs } = &mismatch.fault else { continue };
            let Mismatch { path, value, .. } = &mismatch;
            let inner = list(leaves(value).iter().map(|(_, leaf)| short(&leaf.key)));
            let with = if inner.is_empty() { String::new() } else { format!(" with its {inner}") };
            let name = name_in(&dotted(path));
            let is_strict = config.format.is_strict(node.minor);
            let outcome = if is_strict { "exits".into() } else { format!("ignores it{with}") };
            let message = format!("{} does not know the key `{name}`, and {outcome}", config.format.reader());
            let help = (particular_help(node, config, path))
                .or_else(|| meant.map(|meant| format!("did you mean `{meant}`?")))
                .or_else(|| belongs.as_ref().map(|place| format!("it belongs at `{}`", dotted(place))))
                .unwrap_or_else(|| "check its spelling and its place, or take it out".into());
            // kubeadm writes out empty fields, which stay after an upgrade has removed them.
            let is_empty = is_placeholder(&value.to_json()) && meant.is_none() && belongs.is_none();
            let lenient = if is_empty { Severity::Note } else { Severity::Warning };
            found.add(if is_strict { Severity::Error } else { lenient }, mismatch.at, message, help);
        }
    }
}

fn particular_help(node: &Node, config: &Config, path: &[&str]) -> Option<String> {
    let key = *path.last()?;
    let catalog = nearest_catalog(node.minor);
    let flag_of =
        |component| slip_for(key, catalog.flags(component).keys().map(String::as_str)).filter(|_| path.len() == 1);
    match config.format {
        Format::Kubelet | Format::KubeletDropIn | Format::K0sProfile => {
            other_version(Entry::KubeletField(key), catalog.minor()).or_else(|| {
                let flag = flag_of(Component::Kubelet)?;
                let as_flag = || format!("it exists only as the flag --{flag}");
                Some(
                    overlay::kubelet_field_for_flag(flag)
                        .map_or_else(as_flag, |field| format!("did you mean `{field}`?")),
                )
            })
        }
        Format::KubeProxy => other_version(Entry::KubeProxyField(key), catalog.minor()).or_else(|| {
            Some(format!("did you mean `{}`?", overlay::kube_proxy_field_for_flag(flag_of(Component::KubeProxy)?)?))
        }),
        Format::Rancher(role) => {
            let server = Shape::named(Family::Rancher, &role.replace("agent", "server"));
            let for_servers = server.field(key, false).map(|_| "only a server takes it: set it there".to_owned());
            let is_near = slip_for(key, config.shape.names()).is_some();
            for_servers.or_else(|| {
                Some(format!(
                    "a kubelet flag goes in kubelet-arg, as `{}=...`",
                    flag_of(Component::Kubelet).filter(|_| !is_near)?
                ))
            })
        }
        Format::OpenShift => {
            Some(format!("a kubelet flag goes below `kubeletArguments`, as `{}`", flag_of(Component::Kubelet)?))
        }
        Format::Containerd if key == "sandbox_image" && config.shape.find(key).is_none() => {
            Some("version 3 has `sandbox` in `plugins.\"io.containerd.cri.v1.images\".pinned_images`".into())
        }
        _ => None,
    }
}
