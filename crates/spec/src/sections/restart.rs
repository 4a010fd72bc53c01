//! The readers of a file.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::suggest::closest;

use crate::Restart;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, made_of};
use crate::shape::Shape;
use crate::tree::Item;

const RESTARTABLE: [&str; 5] = ["service", "socket", "timer", "path", "mount"];
const OTHER_UNITS: [&str; 6] = ["target", "slice", "scope", "device", "swap", "automount"];

const READER: Format = Format::new("a component or a systemd unit", "containerd", |name| {
    made_of(name, "-_.@:\\") && !name.starts_with(['-', '.']) && name.len() < 240
})
.vetted(vet);

pub fn shape() -> Shape {
    Shape::one_or_list(Shape::Text(&READER))
}

pub fn read(file: &Item, on_control_plane: bool, findings: &mut Findings) -> Vec<Restart> {
    let mut readers = Vec::new();
    for item in file.items_of("restart") {
        let Some(reader) = item.text().map(reader) else { continue };
        if let Restart::Component(component) = reader
            && component != Component::Kubelet
            && !on_control_plane
        {
            let message = format!("`restart` names {}, which workers do not run", component.program());
            findings.error("invalid-value", &item.at, message, "declare this file under `controlPlane`");
        }
        readers.push(reader);
    }
    readers
}

fn components() -> impl Iterator<Item = Component> {
    Component::CONTROL_PLANE.into_iter().chain([Component::Kubelet])
}

fn reader(name: &str) -> Restart {
    let stem = name.strip_suffix(".service").unwrap_or(name);
    match components().find(|component| [component.key(), component.program()].contains(&stem)) {
        Some(component) => Restart::Component(component),
        None if has_suffix(name, &RESTARTABLE) => Restart::Unit(name.to_owned()),
        None => Restart::Unit(format!("{name}.service")),
    }
}

fn has_suffix(name: &str, suffixes: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| suffixes.contains(&suffix))
}

fn vet(name: &str) -> Option<Problem> {
    if name.starts_with("kubeplumb") {
        return Some(Problem::new(
            "owned-setting",
            "is a unit of kubeplumb's own, which carries out the restarts",
            "remove it",
        ));
    }
    if [Component::KubeProxy.key(), Component::KubeProxy.program()].contains(&name) {
        return Some(Problem::invalid("names kube-proxy, a DaemonSet that reads no file of the node's", "remove it"));
    }
    if has_suffix(name, &OTHER_UNITS) {
        return Some(Problem::invalid("is a kind of unit that reads no file", "name a service"));
    }
    let known = components().flat_map(|component| [component.key(), component.program()]).chain(["containerd"]);
    let likely = closest(name, known).filter(|likely| *likely != name && !name.contains('.'))?;
    Some(Problem::invalid("names no component", format!("did you mean `{likely}`? For a unit, write `{name}.service`")))
}
