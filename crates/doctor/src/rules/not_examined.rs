use std::io::ErrorKind;

use kubeplumb_catalog::Catalog;
use kubeplumb_model::Node;
use kubeplumb_syntax::Location;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "not-examined",
    summary: "Something could not be read, or could not be judged",
    explanation: "A file that cannot be read may hold any fault, so it is a warning. Without root, most of a node's \
        files are such. A file past 256 KiB, a FIFO and a loop of links are never read. An unknown version is \
        a note: the names of flags, fields and gates are then checked only for near misses.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for (path, kind, why) in found.unread() {
        let help = if kind == ErrorKind::PermissionDenied {
            "run as root"
        } else {
            "check that it is the file that was meant"
        };
        found.warning(&Location::line(&path, 1), format!("{path} was not examined: {why}"), help);
    }
    for (path, reader) in node.past_limits() {
        let message = format!("{path} and the files after it were not examined: {reader} names too many");
        found.warning(&Location::line(path, 1), message, "merge some of the files");
    }
    let known = Catalog::minors();
    let reader = node
        .programs
        .iter()
        .map(|program| &program.launch)
        .find(|launch| launch.minor.is_none() && launch.program() != "etcd");
    match (node.minor, reader, node.launches().next()) {
        _ if node.is_empty() => found.note(
            &Location::line("/", 1),
            "no Kubernetes configuration was found",
            "run this on a node, or name a copy of one with --root",
        ),
        (None, Some(launch), _) => {
            let message = "the Kubernetes version is not known, so names were checked only for near misses";
            found.note(&launch.at, message, "give it with --kubernetes");
        }
        (Some(minor), _, Some(launch)) if !known.contains(&minor) => {
            let message =
                format!("there is no catalog for Kubernetes 1.{minor}, so names were checked only for near misses");
            found.note(&launch.at, message, format!("the catalogs cover 1.{} to 1.{}", known.start(), known.end()));
        }
        _ => {}
    }
}
