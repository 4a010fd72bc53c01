use kubeplumb_model::Node;
use kubeplumb_model::files::{file_name, parent};
use kubeplumb_model::shape::slip_for;
use kubeplumb_model::systemd::{Environment, Service, Variable};
use kubeplumb_syntax::pflag::Argument;

use super::{Needs, Rule, is_backup};
use crate::Findings;
use crate::wording::{flags_in, list};

pub const RULE: Rule = Rule {
    name: "environment-file-not-loaded",
    summary: "An environment file holds settings, and no unit loads it",
    explanation: "Debian's packages load `/etc/default/NAME` and Red Hat's load `/etc/sysconfig/NAME`. A file in the \
        other place, or one that the unit has stopped naming, is never read.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for service in node.services.iter().filter(|service| service.environment.cut_at.is_none()) {
        if service.launch(node.minor).is_some_and(|launch| !launch.complete) || service.script(node.files).is_some() {
            continue;
        }
        let arguments: Vec<String> = service.arguments().into_iter().map(|word| word.text).collect();
        let arrives = |variable: &Variable| {
            let is_set = service
                .environment
                .get(&variable.name)
                .is_some_and(|own| own.value.to_string() == variable.value.to_string());
            let given = |word: &Argument| arguments.contains(&word.text);
            // Installers that use kubeadm and a unit of their own leave its file behind.
            let is_leftover =
                variable.name == "KUBELET_KUBEADM_ARGS" && !uses(service, &variable.name) && arguments.len() > 1;
            is_set || is_leftover || variable.holds_flags() && variable.arguments().iter().all(given)
        };
        for path in candidates(node, service).iter().filter(|path| !is_loaded(node, path)) {
            let environment = Environment::sourced(node.files, path);
            let lost: Vec<_> =
                environment.effective().filter(|variable| !variable.value.is_empty() && !arrives(variable)).collect();
            let Some(first) = lost.first() else { continue };
            let names = lost
                .iter()
                .flat_map(|variable| [vec![variable.name.clone()], flags_in(&variable.value.to_string())].concat());
            let message =
                format!("{} has no EnvironmentFile= for {path}, so it never gets {}", service.name, list(names));
            let help = match service.environment.files.last() {
                Some(named)
                    if named.missing
                        && slip_for(file_name(path), [file_name(&named.path)]).is_some()
                        && parent(path) == parent(&named.path) =>
                {
                    format!("fix the name at {}", named.at)
                }
                Some(loaded) => format!("move the settings to {}, which {} names", loaded.path, loaded.at),
                None => format!("add `EnvironmentFile=-{path}` to the unit, and use its variables in ExecStart="),
            };
            found.warning(&first.at, message, help);
        }
    }
}

fn uses(service: &Service, name: &str) -> bool {
    service.active_commands().flat_map(|command| command.references()).any(|reference| reference.name == name)
}

fn is_loaded(node: &Node, path: &str) -> bool {
    let mut loaded = node.services.iter().flat_map(|service| &service.environment.files);
    loaded.any(|file| node.files.same_file(&file.path, path))
}

fn candidates(node: &Node, service: &Service) -> Vec<String> {
    let stem = service.name.trim_end_matches(".service");
    let product = stem.trim_end_matches("-server").trim_end_matches("-agent");
    let mut paths = vec![format!("/etc/systemd/system/{stem}.service.env"), format!("/etc/kubernetes/{stem}.env")];
    paths.push(format!("/etc/kubernetes/{}", stem.trim_start_matches("kube-")));
    paths.extend(
        ["default", "sysconfig"].iter().flat_map(|folder| [stem, product].map(|name| format!("/etc/{folder}/{name}"))),
    );
    paths.extend((stem == "kubelet").then(|| "/var/lib/kubelet/kubeadm-flags.env".to_owned()));
    for file in service.environment.files.iter().filter(|file| file.missing) {
        let name = file_name(&file.path);
        let is_near = |other: &String| {
            let other = file_name(other);
            slip_for(other, [name]).is_some() || other.split('.').next() == name.split('.').next()
        };
        paths.extend(node.files.list(parent(&file.path)).unwrap_or_default().into_iter().filter(is_near));
    }
    paths.sort();
    paths.dedup();
    paths.retain(|path| node.files.exists(path) && !node.files.is_folder(path) && !is_backup(path));
    paths
}
