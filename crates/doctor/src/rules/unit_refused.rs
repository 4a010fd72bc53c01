use kubeplumb_model::{Extent, Node};

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "unit-refused",
    summary: "systemd refuses the service",
    explanation: "A service needs exactly one `ExecStart=`. A drop-in that gives a new one must first clear the old \
        one with an empty `ExecStart=`. An unclosed quote or an unknown `%` specifier in the command also \
        makes the unit invalid.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        let name = &service.name;
        let active: Vec<_> = service.active_commands().collect();
        let is_one_shot = service.setting("Type").is_some_and(|kind| kind.value.to_string() == "oneshot");
        match (&active[..], service.commands.last().and_then(|command| command.cleared_by.as_ref())) {
            _ if is_one_shot => {}
            ([first, second, ..], _) => found.error(
                &second.at,
                format!("{name} already has an ExecStart= at {}, so systemd refuses to start it", first.at),
                "put an empty `ExecStart=` on the line before this one",
            ),
            ([], Some(cleared)) if node.extent != Extent::Partial => found.error(
                cleared,
                format!("this clears the ExecStart= of {name} and none follows, so systemd refuses to start it"),
                "give the new command on the next line",
            ),
            _ => {}
        }
        for command in active {
            if let Some(at) = &command.unclosed_quote {
                found.error(
                    at,
                    format!("this quote in ExecStart= is not closed, so systemd refuses {name}"),
                    "close it",
                );
            }
            if let Some((letter, at)) = &command.unknown_specifier {
                let message = format!(
                    "systemd takes `%{letter}` in ExecStart= for a specifier that it does not know, and refuses {name}"
                );
                found.error(at, message, "write a percent sign as `%%`");
            }
        }
    }
}
