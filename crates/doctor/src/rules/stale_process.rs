use std::collections::BTreeSet;

use kubeplumb_model::document::Document;
use kubeplumb_model::launch::Launch;
use kubeplumb_model::process::Process;
use kubeplumb_model::program::{Origin, Program};
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::Location;

use super::{Needs, Rule};
use crate::Findings;
use crate::values::same;
use crate::wording::{name_in, show_json};

pub const RULE: Rule = Rule {
    name: "stale-process",
    summary: "A running program does not have what its files say",
    explanation: "No component reloads its flags or its config file, and systemd keeps a unit's old text until \
        `systemctl daemon-reload`. A process that differs from its files was either not restarted, or \
        started from something else. The times of files are compared only on the machine itself.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for program in node.programs.iter().filter(|program| program.launch.is_visible()) {
        let candidates =
            node.running(&program.launch).map(|(process, live)| (differences(program, process, &live), process));
        let Some((differences, process)) = candidates.min_by_key(|(differences, _)| differences.len()) else {
            continue;
        };
        let help = match &program.origin {
            Origin::Unit(name) => format!("run `systemctl daemon-reload` and `systemctl restart {name}`"),
            Origin::Pod(_) => "if the pod does not restart within a minute, look for a second manifest or an error in the kubelet's log".into(),
            _ => "restart it; if it still differs, it is started from another file".to_owned(),
        };
        differences.into_iter().for_each(|(at, message)| found.warning(&at, message, &help));
        let kubelet = node.kubelets.iter().find(|kubelet| kubelet.launch.at == program.launch.at);
        check_times(
            node,
            process,
            kubelet.into_iter().flat_map(|kubelet| kubelet.documents()).chain(&program.config),
            found,
        );
    }
    for process in node.processes.iter().filter(|process| !process.is_nested(node.files)) {
        let name = process.name();
        // Docker and k3s start a containerd of their own, with another file.
        let is_private = process.words.iter().any(|word| word.text.contains("/docker/") || word.text.contains("/k3s/"));
        if let Some(containerd) = node.containerd.as_ref().filter(|_| name == "containerd" && !is_private) {
            check_times(node, process, containerd.documents.iter(), found);
        } else if let Some(rancher) = node.rancher.as_ref().filter(|rancher| name == rancher.product()) {
            check_times(node, process, rancher.documents.iter(), found);
        }
        if !is_private {
            check_environment(node, process, found);
        }
    }
}

fn differences(program: &Program, process: &Process, live: &Launch) -> Vec<(Location, String)> {
    let declared = &program.launch;
    let names: BTreeSet<&str> =
        declared.line.flags.iter().chain(&live.line.flags).map(|flag| flag.name.as_str()).collect();
    let difference = |name: &str| {
        let flag = declared.line.last(name);
        // k3s and RKE2 merge these two into files of their own, and add to lists and maps.
        let is_rancher = matches!(program.origin, Origin::Rancher(_));
        let (on_disk, running) = match (declared.value(name), live.value(name)) {
            _ if declared
                .line
                .occurrences(name)
                .any(|flag| flag.word.text.contains(UNKNOWN) || flag.value.contains(UNKNOWN)) =>
            {
                return None;
            }
            _ if is_rancher && name.starts_with("config") => return None,
            (Some(on_disk), Some(running)) if same(&on_disk, &running) => return None,
            (Some(on_disk), Some(_)) if !declared.complete && (on_disk.is_array() || on_disk.is_object()) => {
                return None;
            }
            (None, _) if !declared.complete => return None,
            values => values,
        };
        let describe = |value: Option<serde_json::Value>| {
            value.map_or(format!("no --{}", name_in(name)), |value| {
                format!("--{} {}", name_in(name), show_json(name, &value))
            })
        };
        let (program, id) = (declared.program(), process.id);
        let message = format!(
            "the files give {program} {}, and it runs with {} (/proc/{id}/cmdline)",
            describe(on_disk),
            describe(running)
        );
        Some((flag.map_or(&declared.at, |flag| &flag.word.at).clone(), message))
    };
    names.into_iter().filter_map(difference).collect()
}

fn check_times<'a>(
    node: &Node,
    process: &Process,
    documents: impl Iterator<Item = &'a Document>,
    found: &mut Findings,
) {
    for document in documents.filter(|_| node.extent == Extent::Live) {
        if process.started_before(node.files, &document.path) {
            let (path, name, id) = (&document.path, process.name(), process.id);
            let message =
                format!("{path} was written after {name} (process {id}) started, and is read only at the start");
            found.warning(&document.start(), message, format!("restart {name}"));
        }
    }
}

fn check_environment(node: &Node, process: &Process, found: &mut Findings) {
    let unit = format!("{}.service", process.name());
    let Some(service) =
        node.service(&unit).filter(|service| !service.name.starts_with("k3s") && service.script(node.files).is_none())
    else {
        return;
    };
    let Some(running) = process.environment(node.files) else { return };
    for variable in service.environment.effective().filter(|variable| !variable.holds_flags()) {
        let value = variable.value.to_string();
        if running.get(&variable.name).map_or("", String::as_str) != value
            && !value.is_empty()
            && !value.contains(UNKNOWN)
        {
            let message = format!(
                "{} runs without this value of {} (/proc/{}/environ)",
                process.name(),
                variable.name,
                process.id
            );
            found.warning(
                &variable.at,
                message,
                format!("run `systemctl daemon-reload` and `systemctl restart {unit}`"),
            );
        }
    }
}
