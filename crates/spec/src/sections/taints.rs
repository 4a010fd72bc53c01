use kubeplumb_syntax::Sourced;

use super::groups::Origins;
use super::labels;
use crate::findings::{Findings, Problem};
use crate::formats::Format;
use crate::shape::{Record, Shape, not_a_choice};
use crate::tree::{Content, Item};
use crate::{Group, Origin, Taint};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

const KEY: Format = labels::KEY.vetted(|key| {
    let is_kubernetes = key.starts_with("node.kubernetes.io/") || key.starts_with("node.cloudprovider.kubernetes.io/");
    let problem =
        || Problem::new("owned-setting", "is owned by Kubernetes, which adds and removes it", "choose another key");
    is_kubernetes.then(problem).or_else(|| labels::kubeplumbs_own(key))
});
const TAINT: Format =
    Format::new("`key=value:Effect` or `key:Effect`", "dedicated=infra:NoSchedule", |text| text.contains(':')).vetted(
        |text| {
            let Taint { key, value, effect } = parse(text)?;
            let part =
                |part, problem: Problem| Problem { cause: format!("has {part} that {}", problem.cause), ..problem };
            (KEY.check(&key).err().map(|problem| part("a key", problem)))
                .or_else(|| labels::VALUE.check(&value?).err().map(|problem| part("a value", problem)))
                .or_else(|| (!EFFECTS.contains(&&*effect)).then(|| part("an effect", not_a_choice(&effect, &EFFECTS))))
        },
    );

pub fn shape() -> Shape {
    let as_in_a_node = Record::new("a key of a taint")
        .required("key", Shape::Text(&KEY), "The taint's key.")
        .described("value", Shape::Text(&labels::VALUE), "The taint's value.")
        .required("effect", Shape::Choice(&EFFECTS), "What it does to pods that do not tolerate it.");
    Shape::list(Shape::Either(vec![Shape::Text(&TAINT), as_in_a_node.into()]))
}

pub fn read(group: &Item, origins: &mut Origins, findings: &mut Findings) -> Vec<Taint> {
    let Some(list) = group.get("taints") else { return Vec::new() };
    let replaced: Vec<_> = list.default.as_deref().into_iter().flat_map(taints).collect();
    for (taint, item) in taints(list) {
        let name = format!("taints.{}:{}", taint.key, taint.effect);
        let default = replaced.iter().find(|(other, _)| (&other.key, &other.effect) == (&taint.key, &taint.effect));
        let overrode = default.map(|(_, item)| Sourced { value: item.plain(), at: item.at.clone() });
        if origins.insert(name.clone(), Origin { at: item.at.clone(), overrode }).is_some() {
            let help = "keep one: a Node has one taint for each key and effect";
            findings.refuse(&name, &item.at, Problem::new("duplicate-key", "is listed twice", help));
        }
    }
    taints(list).map(|(taint, _)| taint).collect()
}

/// As in kubeadm, the control plane's own empty list lifts its taint. One that it inherits does not.
pub fn read_emptied(spec: &Item, control_plane: &mut Group) {
    let list = spec.get("controlPlane").and_then(|it| it.get("taints"));
    if let Some(Item { content: Content::List(items), at, .. }) = list
        && items.is_empty()
    {
        control_plane.untainted = true;
        let name = "taints.node-role.kubernetes.io/control-plane:NoSchedule";
        control_plane.origins.insert(name.into(), Origin { at: at.clone(), overrode: None });
    }
}

fn taints(list: &Item) -> impl Iterator<Item = (Taint, &Item)> {
    list.items().iter().filter_map(|item| {
        let from_map =
            || Some(taint(item.text_of("key")?, item.text_of("value").unwrap_or_default(), item.text_of("effect")?));
        Some((item.text().map_or_else(from_map, parse)?, item))
    })
}

fn parse(text: &str) -> Option<Taint> {
    let (pair, effect) = text.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Some(taint(key, value, effect))
}

fn taint(key: &str, value: &str, effect: &str) -> Taint {
    Taint { key: key.into(), value: (!value.is_empty()).then(|| value.into()), effect: effect.into() }
}
