use kubeplumb_model::Node;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "environment-file-missing",
    summary: "A unit needs an environment file that does not exist",
    explanation: "Without a `-` before its path, a missing `EnvironmentFile=` keeps the service from starting.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        // An earlier command may write it.
        let is_written = |path: &str| {
            service.directives.iter().any(|line| line.key == "ExecStartPre" && line.value.to_string().contains(path))
        };
        for file in service.environment.files.iter().filter(|file| file.missing && !file.optional) {
            if super::is_known_missing(node, &file.path) && !is_written(&file.path) {
                let message =
                    format!("the EnvironmentFile {} does not exist, so {} fails to start", file.path, service.name);
                found.error(
                    &file.at,
                    message,
                    format!("create it, or write `EnvironmentFile=-{}` if it is optional", file.path),
                );
            }
        }
    }
}
