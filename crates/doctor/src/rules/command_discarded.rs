use kubeplumb_model::{Node, SourceKind};

use super::{Needs, Rule, is_packaged};
use crate::Findings;
use crate::wording::list;

pub const RULE: Rule = Rule {
    name: "command-discarded",
    summary: "A later drop-in discards a command that was given flags",
    explanation: "Drop-ins apply in the order of their names, after the unit itself. One that clears `ExecStart=`, as \
        kubeadm's `10-kubeadm.conf` does, takes away every flag that an earlier command had.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        let Some(program) = node.program_of(service).filter(|program| program.launch.complete) else { continue };
        for command in &service.commands {
            let Some(by) = &command.cleared_by else { continue };
            // An operator who replaces a unit's or a package's command means to.
            let was_added = command.at.file != service.files.main && !is_packaged(&command.at.file);
            let discarded =
                program.discarded.iter().filter(|lost| lost.how == SourceKind::ClearedCommand && lost.by == *by);
            let lost = discarded.map(|lost| &lost.flag.name).filter(|name| program.launch.line.last(name).is_none());
            let names = list(lost.map(|name| format!("--{name}")));
            if !names.is_empty() && (was_added || is_packaged(&by.file)) {
                let message =
                    format!("{by} clears this ExecStart=, so {} starts without {names}", program.launch.program());
                found.warning(
                    &command.at,
                    message,
                    "add the flags to the later command, or to a variable that it uses",
                );
            }
        }
    }
}
