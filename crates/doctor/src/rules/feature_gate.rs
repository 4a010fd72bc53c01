use kubeplumb_catalog::{Catalog, Entry};
use kubeplumb_model::Node;
use kubeplumb_model::config::Format;
use kubeplumb_model::launch::map_entries;
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::{Location, go};

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{did_you_mean, other_version, short};

pub const RULE: Rule = Rule {
    name: "feature-gate",
    summary: "A feature gate that this version does not have, or has locked",
    explanation: "A gate is locked when its feature becomes stable, and removed a few versions later. A component \
        exits on a gate that it does not know, and on a locked one that is set against its default.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for launch in node.launches().filter(|launch| launch.line.given("emulated-version").is_none()) {
        for flag in
            launch.line.occurrences("feature-gates").filter(|flag| !flag.value.contains([UNKNOWN, '$', '"', '\'']))
        {
            for (name, value) in map_entries(flag).take(1000).filter_map(|(name, value)| Some((name, value?))) {
                let gate =
                    Setting { program: launch.program(), at: &flag.word.at, name: name.trim_start_matches("kube:") };
                match go::boolean(value) {
                    _ if launch.program() == "etcd" || value.contains(' ') => {}
                    Some(on) => gate.check(on, launch.minor, found),
                    None => {
                        let message = format!(
                            "the feature gate {} is neither true nor false, so {} exits",
                            short(name),
                            gate.program
                        );
                        found.error(gate.at, message, "write NAME=true or NAME=false, with commas between gates");
                    }
                }
            }
        }
    }
    for config in node.configs.iter().filter(|config| {
        matches!(config.format, Format::Kubelet | Format::KubeletDropIn | Format::K0sProfile | Format::KubeProxy)
    }) {
        for entry in config.document.entries(&["featureGates"]) {
            let gate = Setting { program: config.format.reader(), at: &entry.key_at, name: &entry.key };
            entry.value.as_bool().into_iter().for_each(|on| gate.check(on, node.minor, found));
        }
    }
}

struct Setting<'a> {
    program: &'a str,
    at: &'a Location,
    name: &'a str,
}

impl Setting<'_> {
    fn check(&self, on: bool, minor: Option<u32>, found: &mut Findings) {
        let Some(catalog) = minor.and_then(Catalog::for_minor).filter(|_| !found.is_full()) else { return };
        let (program, name, minor) = (self.program, short(self.name), catalog.minor());
        match catalog.gates().get(self.name) {
            Some(gate) if gate.locked && gate.default != on => {
                let message =
                    format!("the feature gate {name} is locked to {} in 1.{minor}, so {program} exits", gate.default);
                found.error(self.at, message, "take it out");
            }
            None if !matches!(self.name, "AllAlpha" | "AllBeta") => {
                let meant =
                    || did_you_mean(closest(self.name, catalog.gates().keys().map(String::as_str)), "take it out");
                let help = other_version(Entry::Gate(self.name), minor).unwrap_or_else(meant);
                found.error(
                    self.at,
                    format!("Kubernetes 1.{minor} has no feature gate {name}, so {program} exits"),
                    help,
                );
            }
            _ => {}
        }
    }
}
