//! Any component's command-line flags.

use std::rc::Rc;

use kubeplumb_catalog::{Catalog, Component, Entry, FlagType, etcd_flags};
use kubeplumb_syntax::{go, yaml};

use super::groups::Origins;
use super::{gates, owned_flags};
use crate::Flags;
use crate::findings::{Findings, Problem};
use crate::formats::{DURATION, Format, TEXT, made_of};
use crate::shape::{Record, Shape};
use crate::target::Target;
use crate::tree::Item;

/// Linux refuses to start a program that has a longer argument.
const MAX_ARGUMENT_BYTES: usize = 128 << 10;

const FLAG: Format =
    Format::new("a flag's name, without its dashes", "some-flag", |name| made_of(name, "-.") && !name.starts_with('-'));
const BOOLEAN: Format = Format::new("`true` or `false`", "true", |text| go::boolean(text).is_some());
const INTEGER: Format = Format::new("a whole number", "500", |text| yaml::integer(text).is_some());
const NUMBER: Format = Format::new("a number", "0.5", |text| text.parse().is_ok_and(f64::is_finite));
const PAIR_KEY: Format =
    Format::new("a key without `,` or `=`", "key", |text| !text.is_empty() && !text.contains([',', '=']));
const PAIR_VALUE: Format = Format::new("a value without `,`", "true", |text| !text.contains(','));

pub fn shape(component: Component, target: Target) -> Record {
    let noun = format!("a flag of {}", component.program());
    let table = |catalog: &'static Catalog| match component {
        Component::Etcd => etcd_flags(target.etcd_minor()).expect("it is among the known ones"),
        _ => catalog.flags(component),
    };
    let known = target.record(
        &noun,
        table,
        move |name| Entry::Flag(component, name),
        |name, flag| match owned_flags::refusal(component, name) {
            Some(problem) => Shape::owned(owned_flags::allowed(component, name), problem),
            None if name == "feature-gates" && component != Component::Etcd => {
                let gates = Rc::new(gates::shape(target));
                let text = Shape::Switches(gates.clone());
                Shape::Either(vec![text.clone(), Shape::list(text), Shape::Record(gates)])
            }
            None => value_shape(flag.kind),
        },
    );
    // etcd's version does not follow Kubernetes'.
    known.unchecked_if(target.is_past_catalogs() && component != Component::Etcd, &FLAG, value_shape(FlagType::Map))
}

/// A flag's value is text on its way to the program, so quotes never change its type.
fn value_shape(kind: FlagType) -> Shape {
    let text = |format| Shape::one_or_list(Shape::Text(format));
    match kind {
        FlagType::Bool => Shape::one_or_list(Shape::Either(vec![Shape::Bool, Shape::Text(&BOOLEAN)])),
        FlagType::Int => text(&INTEGER),
        FlagType::Float => text(&NUMBER),
        FlagType::Duration => text(&DURATION),
        FlagType::String | FlagType::List | FlagType::Repeated => text(&TEXT),
        FlagType::Map => Shape::Either(vec![text(&TEXT), Shape::map(&PAIR_KEY, Shape::Text(&PAIR_VALUE))]),
    }
}

pub fn read(
    component: Component,
    map: Option<&Item>,
    prefix: &str,
    origins: &mut Origins,
    findings: &mut Findings,
) -> Flags {
    let mut flags = Flags::new();
    let sound = |item: &Item| !item.items().iter().any(Item::is_invalid);
    for (flag, item) in map.into_iter().flat_map(Item::entries).filter(|(_, item)| sound(item)) {
        let name = format!("{prefix}.{flag}");
        let kind =
            Target::AnyKnown.catalogs().find_map(|catalog| catalog.flags(component).get(flag)).map(|known| known.kind);
        let values = occurrences(flag, kind, item);
        if let Some(problem) =
            miscount(flag, kind, &values).or_else(|| owned_flags::unsafe_value(component, flag, &values))
        {
            findings.refuse(&name, &item.at, problem);
        }
        if flag == "eviction-hard" {
            let message = format!("`{name}` turns off every threshold that it does not name");
            findings.note("eviction-defaults", &item.at, message, "`kubelet.evictionHard` keeps their defaults");
        }
        origins.insert(name, item.origin_showing(|default| occurrences(flag, kind, default).join(" ")));
        flags.insert(flag.to_owned(), values);
    }
    flags
}

/// Lists and maps become one occurrence where they can, because kubeadm reorders several.
fn occurrences(flag: &str, kind: Option<FlagType>, item: &Item) -> Vec<String> {
    if item.is_map() {
        let operator = if matches!(flag, "eviction-hard" | "eviction-soft") { '<' } else { '=' };
        let pairs: Vec<_> = item.entries().map(|(key, value)| format!("{key}{operator}{}", value.plain())).collect();
        return vec![pairs.join(",")];
    }
    let values: Vec<String> = item.items().iter().map(Item::plain).collect();
    if matches!(kind, Some(FlagType::List | FlagType::Map)) { vec![values.join(",")] } else { values }
}

fn miscount(flag: &str, kind: Option<FlagType>, values: &[String]) -> Option<Problem> {
    if values.is_empty() {
        Some(Problem::invalid(
            "is an empty list, which sets nothing",
            "give it a value; `null` removes an inherited flag",
        ))
    } else if values.len() > 1 && kind.is_some_and(|kind| kind != FlagType::Repeated) {
        Some(Problem::new("wrong-type", "takes one value, and of several only the last would count", "keep one"))
    } else if values.iter().any(|value| "--=".len() + flag.len() + value.len() >= MAX_ARGUMENT_BYTES) {
        Some(Problem::new("too-large", "is past Linux's limit of 128 KiB for one argument", "shorten it"))
    } else {
        None
    }
}
