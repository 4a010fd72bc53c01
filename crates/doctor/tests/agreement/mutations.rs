//! Each mutation changes one flag, one field, or one value in a file.

use kubeplumb_catalog::{Catalog, Component, Field, FieldType, FlagType, overlay};
use kubeplumb_model::launch::flags_of;
use serde_json::{Value, json};

use crate::programs::{ETCD_MINOR, MINOR, Setup};

/// These make a program print something and end, move what the test watches, or belong to a mode that is gone.
const UNOBSERVABLE: &str = "help version write-config-to log- logging logger vmodule emulat leader-elect= config= config-dir \
    root-dir cert-dir data-dir wal-dir etcd-servers= master= kubeconfig= container-runtime-endpoint containerRuntimeEndpoint proxy= proxy-dial proxy-fail proxy-re proxy-write discovery \
    endpoint-reconciler-type";
/// Only a kubelet with a runtime and root's rights comes as far as checking these.
const CHECKED_LATER: &str = "allowedUnsafeSysctls eviction Reserved ManagerPolicy containerLogMaxSize imageMinimumGCAge address resolvConf \
    ChangeDetectionStrategy authorization. authentication. cgroupDriver protectKernelDefaults node-ip image-credential cloud-provider";

pub fn of(setup: &Setup) -> Vec<(String, Setup)> {
    let mut found = Vec::new();
    let mut add = |name: String, change: &dyn Fn(&mut Setup)| {
        let mut changed = setup.clone();
        change(&mut changed);
        found.push((format!("{} {name}", setup.component.program()), changed));
    };
    let is_kubelet = setup.component == Component::Kubelet;
    let is_left_out = |name: &str| {
        UNOBSERVABLE.split(' ').any(|part| format!("{name}=").starts_with(part))
            // The scheduler makes its elector only once it has reached the API.
            || setup.component == Component::Scheduler && name.starts_with("leader-elect")
            || is_kubelet && CHECKED_LATER.split(' ').any(|part| name.contains(part))
    };
    for (name, document) in setup.files.iter().filter(|_| !is_kubelet) {
        for pointer in pointers(document, "") {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            for value in odd_values(document.pointer(&pointer).unwrap()) {
                add(format!("{name} {pointer}={value}"), &|it| {
                    *it.file(name).pointer_mut(&pointer).unwrap() = value.clone()
                });
            }
            if document.pointer(parent).unwrap().is_object() {
                let take = |it: &mut Setup| {
                    it.file(name).pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key).unwrap()
                };
                add(format!("{name} without {pointer}"), &|it| drop(take(it)));
                add(format!("{name} misspelt {pointer}"), &|it| {
                    let value = take(it);
                    it.file(name).pointer_mut(parent).unwrap()[format!("{key}x")] = value;
                });
            }
        }
    }
    if is_kubelet {
        for (path, field) in fields(Catalog::for_minor(MINOR).unwrap().kubelet_fields(), "") {
            for value in field_values(field).into_iter().filter(|_| !is_left_out(&path)) {
                add(format!("{path}={value}"), &|it| {
                    *path.split('.').fold(it.file("config"), |at, key| &mut at[key]) = value.clone()
                });
            }
        }
    }
    let minor = if setup.component == Component::Etcd { ETCD_MINOR } else { MINOR };
    let flags = flags_of(setup.component, minor).unwrap().iter().filter(|(name, _)| !is_left_out(name) && *name != "v");
    let is_field = |name| is_kubelet && overlay::kubelet_field_for_flag(name).is_some();
    for (name, flag) in flags.filter(|(name, _)| setup.mutates_flags && !is_field(name)) {
        let values: &[&str] = match flag.kind {
            _ if overlay::path_use(setup.component, name).is_some() => &["/no/such"],
            FlagType::Bool => &[if flag.default.as_deref() == Some("true") { "false" } else { "true" }],
            FlagType::Int => &["-1", "0", "70000"],
            FlagType::Float => &["-1", "2"],
            FlagType::Duration => &["-1s", "0s", "100h"],
            _ => &["x"],
        };
        values.iter().for_each(|value| {
            add(format!("--{name}={value}"), &|it| drop(it.flags.insert(name.clone(), (*value).into())))
        });
    }
    found
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let entries = value.as_object().into_iter().flatten().map(|(key, value)| (format!("{at}/{key}"), value));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(n, value)| (format!("{at}/{n}"), value));
    entries.chain(items).flat_map(|(at, value)| [pointers(value, &at), vec![at]].concat()).collect()
}

fn odd_values(present: &Value) -> Vec<Value> {
    match present {
        Value::Bool(on) => vec![json!(!on)],
        Value::Number(_) => vec![json!(-1), json!(0), json!(7_000_000)],
        Value::String(_) => vec![json!("X y")],
        Value::Array(items) => vec![json!([]), json!([items[0], items[0]])],
        _ => Vec::new(),
    }
}

fn fields<'a>(known: &'a std::collections::BTreeMap<String, Field>, prefix: &str) -> Vec<(String, &'a Field)> {
    let below = |(name, field): (&String, &'a Field)| match &field.kind {
        FieldType::Struct(inner) => fields(inner, &format!("{prefix}{name}.")),
        _ => vec![(format!("{prefix}{name}"), field)],
    };
    known.iter().flat_map(below).collect()
}

fn field_values(field: &Field) -> Vec<Value> {
    match &field.kind {
        FieldType::Bool => vec![json!(true), json!(false)],
        FieldType::Int32 | FieldType::Int64 | FieldType::Float => [-2, 0, 1, 70000].map(Value::from).into(),
        FieldType::Duration => ["-1s", "0s", "1ms", "100h"].map(Value::from).into(),
        FieldType::List(_) => vec![json!(["x"])],
        FieldType::Map(_) => vec![json!({"x": "x"})],
        _ => vec![json!("x")],
    }
}
