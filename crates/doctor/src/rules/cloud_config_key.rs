use kubeplumb_model::Node;
use kubeplumb_model::cloud::CloudConfig;
use kubeplumb_model::shape::{Family, Shape};
use kubeplumb_syntax::Severity;
use kubeplumb_syntax::gcfg::{Section, Variable};
use kubeplumb_syntax::suggest::closest;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{did_you_mean, list, short};

pub const RULE: Rule = Rule {
    name: "cloud-config-key",
    summary: "The cloud provider does not know a key or section",
    explanation: "Current providers skip an unknown name without a word, and old ones exit on it. Names match in any \
        case, but dashes count: OpenStack's keys have them and AWS's do not. A key that is set twice keeps \
        its last value.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for cloud in &node.clouds {
        let Some(provider) = cloud.provider else { continue };
        let is_strict =
            cloud.in_tree && (matches!(provider, "aws" | "vsphere") || node.minor.is_some_and(|minor| minor < 12));
        let (severity, outcome) =
            if is_strict { (Severity::Error, "refuses the file") } else { (Severity::Warning, "ignores it") };
        for section in cloud.parsed.sections.iter().take(100) {
            let name = short(&section.name);
            let keys = list(section.variables.iter().map(|variable| short(&variable.name)));
            let Some(shape) = cloud.section_shape(section) else {
                let message =
                    format!("the {provider} provider has no section [{name}], which holds {keys}, and {outcome}");
                let home =
                    section.variables.first().and_then(|variable| cloud.shape.find(&variable.name)).map(|path| path[0]);
                let meant = closest(&section.name, cloud.shape.names()).or(home).map(|meant| format!("[{meant}]"));
                found.add(severity, &section.at, message, did_you_mean(meant.as_deref(), "take it out"));
                continue;
            };
            if !cloud.reads(section) {
                let message = format!("[{name}] takes no quoted name, so the {provider} provider does not read {keys}");
                found.add(severity, &section.at, message, format!("write `[{name}]`"));
            }
            for variable in section.variables.iter().take(100) {
                let key = short(&variable.name);
                match shape.field(&variable.name, true) {
                    None => {
                        let message = format!("the {provider} provider has no key `{key}` in [{name}], and {outcome}");
                        found.add(severity, &variable.at, message, help(cloud, shape, &variable.name));
                    }
                    Some(Shape::List(_) | Shape::Any) => {}
                    Some(_) => check_known(cloud, section, variable, found),
                }
            }
        }
    }
}

fn help(cloud: &CloudConfig, shape: &Shape, key: &str) -> String {
    let lower = key.to_lowercase();
    let respelt = [
        lower.replace("project", "tenant"),
        format!("{lower}-id"),
        lower.replace("-name", "-id"),
        format!("os-{lower}"),
        format!("{lower}-name"),
    ];
    let known = respelt.iter().find_map(|name| shape.names().find(|known| known.eq_ignore_ascii_case(name)));
    match cloud.shape.find(key) {
        Some(path) => format!("it belongs in [{}]", path[0]),
        None => did_you_mean(known.or_else(|| closest(key, shape.names())), "take it out"),
    }
}

fn check_known(cloud: &CloudConfig, section: &Section, variable: &Variable, found: &mut Findings) {
    let key = short(&variable.name);
    let winner = cloud.get(&section.name, &variable.name).filter(|_| section.subsection.is_none());
    if let Some(winner) = winner.filter(|winner| winner.value != variable.value) {
        let message = format!("`{key}` is set again on line {}, so the provider ignores this value", winner.at.line);
        found.warning(&variable.at, message, "keep one of them");
    }
    if cloud.in_tree && cloud.provider == Some("openstack") {
        let built_in = Shape::named(Family::Cloud, "openstack in-tree");
        if built_in.field(&section.name, true).and_then(|shape| shape.field(&variable.name, true)).is_none() {
            // A CSI driver or an ingress controller may read the same file, but the credentials must serve all.
            let severity = if section.name.eq_ignore_ascii_case("Global") { Severity::Warning } else { Severity::Note };
            let message = format!("the provider that is built into Kubernetes ignores `{key}`");
            found.add(severity, &variable.at, message, "only the external cloud-controller-manager knows it");
        }
    }
}
