//! Command-line flags of any age, as today's settings.

use kubeplumb_catalog::{Catalog, Component, Field, FieldType, FlagType, PathUse, overlay};
use kubeplumb_syntax::go;
use serde_json::Value;

use crate::data::{Data, Origin, Unknown};
use crate::draft::Draft;
use crate::secrets::is_secret_name;

/// The values that one flag was given, in order.
type Values<'a> = [(String, &'a Origin)];

/// `group` is the group's section in the spec.
pub fn translate(draft: &mut Draft, group: &str, component: Component, written: &str, values: &[Data]) {
    let flag = present_name(component, written.trim_start_matches('-'));
    let subject = |data: &Data| format!("{}'s `--{flag}`, from {},", component.program(), data.origin);
    if is_secret_name(&flag)
        && catalogs().all(|it| it.flags(component).get(&flag).is_none_or(|it| it.kind != FlagType::Bool))
    {
        return values.iter().for_each(|data| draft.unknown(&subject(data), &Unknown::Secret, &data.origin));
    }
    let known: Vec<_> =
        values.iter().filter_map(|it| Some((draft.text_about(&subject(it), it)?, &it.origin))).collect();
    let Some(&(_, from)) = known.last() else { return };
    let about = format!("{}'s `--{flag}`", component.program());
    if catalogs().all(|catalog| !catalog.flags(component).contains_key(&flag)) || flag.starts_with("cloud-") {
        let (cause, help) = match &*flag {
            "cloud-provider" | "cloud-config" => {
                ("belongs to the cloud's controller now", "the spec's `provider` sets it up")
            }
            _ => ("is no flag of the Kubernetes versions that kubeplumb manages", "check whether you rely on it"),
        };
        return known.iter().for_each(|(_, from)| draft.warn("removed-flag", from, format!("{about} {cause}"), help));
    }
    if overlay::path_use(component, &flag).is_some_and(|it| matches!(it, PathUse::ReadsFile | PathUse::ReadsFolder)) {
        let message = format!("{about} names a path on the old machines, whose content is not imported");
        draft.warn("file-needed", from, message, "declare it under the group's `files`, unless every host has it");
    }
    if component == Component::Kubelet {
        kubelet(draft, group, &flag, &known);
    } else {
        as_flag(draft, &format!("{group}.{}.flags", component.key()), component, &flag, &known);
    }
}

/// `k=v` pairs, with commas between.
pub fn labels(draft: &mut Draft, group: &str, values: &Values) {
    for (pair, from) in items(values) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        draft.put(&format!("{group}.labels"), key.trim(), value.trim(), from);
    }
}

pub fn label_map(draft: &mut Draft, group: &str, labels: &Data) {
    for (key, value) in draft.entries(labels) {
        if is_secret_name(key) && value.is_on().is_none() {
            draft.unknown(&value.origin.to_string(), &Unknown::Secret, &value.origin);
            continue;
        }
        draft.text(value).inspect(|text| draft.put(&format!("{group}.labels"), key, &**text, &value.origin));
    }
}

fn catalogs() -> impl Iterator<Item = &'static Catalog> {
    (kubeplumb_spec::OLDEST_MANAGED_MINOR..=*Catalog::minors().end()).filter_map(Catalog::for_minor)
}

fn present_name(component: Component, flag: &str) -> String {
    let flag = flag.replace('_', "-");
    let has = |name: &str| catalogs().any(|catalog| catalog.flags(component).contains_key(name));
    match flag.strip_prefix("experimental-") {
        Some(settled) if !has(&flag) && has(settled) => settled.into(),
        _ if flag == "admission-control" => "enable-admission-plugins".into(),
        _ if flag == "service-account-api-audiences" => "api-audiences".into(),
        _ => flag,
    }
}

fn kubelet(draft: &mut Draft, group: &str, flag: &str, values: &Values) {
    let field = overlay::kubelet_field_for_flag(flag)
        .and_then(|path| Some((path, &catalogs().find_map(|it| Field::find(it.kubelet_fields(), path))?.kind)));
    let section = |path: &str| format!("{group}.kubelet.{path}");
    match (flag, field) {
        ("node-labels", _) => labels(draft, group, values),
        ("register-with-taints", _) => items(values).for_each(|(taint, from)| draft.push(group, "taints", taint, from)),
        (_, Some((path, FieldType::Map(kind)))) => {
            for (pair, from) in items(values) {
                let (key, value) = pair.split_once(['=', '<']).unwrap_or((pair, ""));
                draft.put(&section(path), key.trim(), typed(value.trim(), kind), from);
            }
            if flag == "eviction-hard" {
                warn_of_thresholds(draft, &section(path), values[0].1);
            }
        }
        (_, Some((path, kind))) if !matches!(kind, FieldType::List(item) if **item != FieldType::String) => {
            let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
            if matches!(kind, FieldType::List(_)) {
                list(draft, &section(parent), key, items(values).collect(), values);
            } else {
                values.iter().for_each(|(text, from)| draft.put(&section(parent), key, typed(text, kind), from));
            }
        }
        _ => as_flag(draft, &format!("{group}.kubeletFlags"), Component::Kubelet, flag, values),
    }
}

fn warn_of_thresholds(draft: &mut Draft, section: &str, from: &Origin) {
    let defaults =
        catalogs().find_map(|catalog| catalog.kubelet_fields().get("evictionHard")?.default.as_ref()?.as_object());
    let unnamed =
        defaults.into_iter().flatten().map(|(signal, _)| signal.as_str()).filter(|it| !draft.has(section, it));
    let unnamed = unnamed.collect::<Vec<_>>().join(", ");
    if !unnamed.is_empty() {
        let message =
            format!("`--eviction-hard` turned off {unnamed}, but `kubelet.evictionHard` keeps their defaults");
        draft.warn("changed-meaning", from, message, "set them to `0%` to stay without");
    }
}

fn as_flag(draft: &mut Draft, section: &str, component: Component, flag: &str, values: &Values) {
    let kind = catalogs().find_map(|catalog| catalog.flags(component).get(flag)).map(|known| known.kind);
    match kind {
        _ if flag == "feature-gates" => {
            for (pair, from) in items(values) {
                let (gate, on) = pair.split_once('=').unwrap_or((pair, ""));
                draft.put(&format!("{section}.{flag}"), gate.trim(), typed(on.trim(), &FieldType::Bool), from);
            }
        }
        _ if flag.ends_with("-admission-plugins") => {
            let is_known = |plugin: &str| catalogs().all(|catalog| catalog.admission_plugins().contains(plugin));
            let (kept, gone): (Vec<_>, Vec<_>) = items(values).partition(|(plugin, _)| is_known(plugin));
            for (plugin, from) in gone {
                let message =
                    format!("the admission plugin `{plugin}` is not in every Kubernetes that kubeplumb manages");
                draft.warn("removed-flag", from, message, "check whether you rely on it");
            }
            if !kept.is_empty() {
                list(draft, section, flag, kept, values);
            }
        }
        Some(FlagType::List | FlagType::Map) => list(draft, section, flag, items(values).collect(), values),
        Some(FlagType::Repeated) => {
            list(draft, section, flag, values.iter().map(|(it, from)| (&**it, *from)).collect(), values)
        }
        _ => {
            let kind = match kind {
                Some(FlagType::Bool) => FieldType::Bool,
                Some(FlagType::Int) => FieldType::Int64,
                _ => FieldType::String,
            };
            values.iter().for_each(|(text, from)| draft.put(section, flag, typed(text, &kind), from));
        }
    }
}

fn list(draft: &mut Draft, section: &str, key: &str, items: Vec<(&str, &Origin)>, values: &Values) {
    items.iter().for_each(|(_, from)| draft.absorb(from));
    draft.put(section, key, items.into_iter().map(|(item, _)| item).collect::<Value>(), values[0].1);
}

fn items<'a>(values: &'a Values) -> impl Iterator<Item = (&'a str, &'a Origin)> {
    let split = values.iter().flat_map(|(text, from)| text.split(',').map(|item| (item.trim(), *from)));
    split.filter(|(item, _)| !item.is_empty())
}

/// What does not parse stays text, for the spec's checks to refuse.
fn typed(text: &str, kind: &FieldType) -> Value {
    let parsed = match kind {
        FieldType::Bool => go::boolean(text).map(Value::from),
        FieldType::Int32 | FieldType::Int64 => go::integer(text).and_then(|it| i64::try_from(it).ok()).map(Value::from),
        FieldType::Float => text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::from),
        _ => None,
    };
    parsed.unwrap_or_else(|| text.into())
}
