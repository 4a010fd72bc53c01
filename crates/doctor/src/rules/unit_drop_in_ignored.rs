use kubeplumb_model::Node;
use kubeplumb_model::files::{file_name, parent};
use kubeplumb_model::systemd::Service;
use kubeplumb_syntax::Location;

use super::{Needs, Rule, is_backup};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "unit-drop-in-ignored",
    summary: "systemd does not read a drop-in",
    explanation: "systemd reads only the files that end in `.conf` in a folder named after the whole unit, such as \
        `kubelet.service.d`, inside one of its unit folders. Of two drop-ins with one name, it reads only \
        the one in the stronger folder.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        let name = &service.name;
        for path in service.files.skipped.iter().filter(|path| !is_backup(path) && has_directives(node, path)) {
            let message = format!("systemd does not read {path} for {name}, because its name does not end in .conf");
            found.warning(&Location::line(path, 1), message, "rename it, then run `systemctl daemon-reload`");
        }
        for (hidden, winner) in service.files.hidden.iter().filter(|(hidden, _)| parent(hidden).ends_with(".d")) {
            // Hiding a package's file is how one replaces it.
            let (at, message) = (Location::line(hidden, 1), format!("systemd reads {winner} in place of {hidden}"));
            if hidden.starts_with("/etc/") || hidden.starts_with("/run/") {
                found.warning(&at, message, "give one of them another name");
            }
        }
        for folder in wrong_folders(node, service) {
            for path in node.files.list(&folder).unwrap_or_default().iter().filter(|path| has_directives(node, path)) {
                let message =
                    format!("systemd does not look in {folder} for {name}, so {} has no effect", file_name(path));
                found.warning(&Location::line(path, 1), message, format!("move it to /etc/systemd/system/{name}.d"));
            }
        }
    }
}

fn has_directives(node: &Node, path: &str) -> bool {
    let is_directive = |line: &str| line.starts_with(|c: char| c.is_ascii_uppercase()) && line.contains('=');
    !node.files.is_folder(path) && node.files.read(path).is_ok_and(|text| text.lines().any(is_directive))
}

fn wrong_folders(node: &Node, service: &Service) -> Vec<String> {
    let stem = service.name.trim_end_matches(".service");
    let near =
        [".d", ".conf.d", ".services.d", ".service.conf.d"].map(|end| format!("/etc/systemd/system/{stem}{end}"));
    let product =
        stem.strip_suffix("-agent").or(stem.strip_suffix("-server")).map(|product| format!("{product}.service"));
    let of_product =
        product.filter(|unit| node.service(unit).is_none()).map(|unit| format!("/etc/systemd/system/{unit}.d"));
    near.into_iter().chain([format!("/etc/systemd/{stem}.service.d")]).chain(of_product).collect()
}
