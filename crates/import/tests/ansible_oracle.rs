//! Compares the inventory reader with Ansible itself, which must be installed. No host is contacted.
//!
//! `KUBEPLUMB_INVENTORIES` may name a folder of more inventories, each in `NAME/hosts`.

mod support;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use kubeplumb_import::ansible::Inventory;
use kubeplumb_import::{Given, openshift};
use serde_json::Value;
use support::fixture;

fn ansible(program: &str, inventory: &Path, arguments: &[&str]) -> Option<String> {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(program);
    command.arg("-i").arg(inventory).args(arguments).stdin(Stdio::null());
    // Without the script plugin, nothing in an inventory is run.
    command.envs([("ANSIBLE_INVENTORY_ENABLED", "yaml,ini"), ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "1")]);
    let output = command.env("HOME", home.path()).env("LC_ALL", "C.UTF-8").output().expect("install ansible-core");
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

fn hosts_of(listing: &Value, group: &str) -> BTreeSet<String> {
    let names = |key| listing[group][key].as_array().into_iter().flatten().map(|name| name.as_str().unwrap());
    names("hosts").map(String::from).chain(names("children").flat_map(|child| hosts_of(listing, child))).collect()
}

fn untagged(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(untagged).collect(),
        Value::Object(map) if map.contains_key("__ansible_vault") => Value::Null,
        Value::Object(map) if map.contains_key("__ansible_unsafe") => map["__ansible_unsafe"].clone(),
        Value::Object(map) => map.iter().map(|(key, value)| (key, untagged(value))).collect(),
        scalar => scalar.clone(),
    }
}

fn agrees(path: &Path) {
    let theirs = ansible("ansible-inventory", path, &["--list"]).unwrap_or_else(|| panic!("Ansible refuses {path:?}"));
    let theirs: Value = serde_json::from_str(&theirs).unwrap();
    let ours = Inventory::load(path, &[]).unwrap().listing();
    let groups = theirs.as_object().unwrap().keys().chain(ours["groups"].as_object().unwrap().keys());
    for group in groups.filter(|group| *group != "_meta") {
        let listed: BTreeSet<String> = serde_json::from_value(ours["groups"][group].clone()).unwrap();
        assert_eq!(listed, hosts_of(&theirs, group), "{path:?}: the hosts of {group}");
    }
    for (host, variables) in ours["hostvars"].as_object().unwrap() {
        let expected = theirs["_meta"]["hostvars"][host].as_object().cloned().unwrap_or_default();
        assert!(expected.keys().eq(variables.as_object().unwrap().keys()), "{path:?}: {host} has {expected:?}");
        for (name, value) in &expected {
            assert_eq!(variables[name], untagged(value), "{path:?}: {name} of {host}");
        }
    }
}

#[test]
fn hosts_groups_and_values_are_ansibles() {
    for inventory in ["syntax/hosts", "layers/hosts", "yaml/hosts", "folder", "templates/hosts", "shop/hosts"] {
        agrees(&fixture("inventories").join(inventory));
    }
}

#[test]
fn templates_come_to_what_ansible_makes_of_them() {
    let (path, host) = (fixture("inventories/templates/hosts"), "m1.example.com");
    let inventory = Arc::new(Inventory::load(&path, &[]).unwrap());
    let listing = inventory.listing();
    let names = listing["hostvars"][host].as_object().unwrap().keys().filter(|name| name.starts_with("t_"));
    let all = names.clone().map(|name| format!("'{name}': {name}")).collect::<Vec<_>>().join(", ");
    let arguments = [host, "--connection=local", "-m", "debug", "-a", &format!("msg={{{{ {{ {all} }} }}}}")];
    let output = ansible("ansible", &path, &arguments).unwrap();
    let theirs: Value = serde_json::from_str(output.split_once("=>").unwrap().1).unwrap();
    assert!(names.clone().count() > 20);
    let all = names.map(|name| (name, inventory.evaluate(host, name), &theirs["msg"][name]));
    assert_eq!(all.filter(|(_, ours, theirs)| ours != *theirs).collect::<Vec<_>>(), []);
}

#[test]
fn what_ansible_refuses_is_refused() {
    let malformed = [
        "[a:children]\nb\n",
        "[a:children]\nhost x=1\n",
        "[a:vars]\nx=1\n",
        "[a]\nhost word\n",
        "[a]\nhost x='open\n",
        "[a]\nhost[01:5]\n",
        "[a]\nhost[c:a]\n",
        "[a]\nhost:\n",
        "[a b]\n",
        "[a:other]\n",
        "[a:children]\nb\n[b:children]\na\n",
        "a:\n  hosts: [one, two]\n",
    ];
    for text in malformed {
        let folder = support::folder_of(&[("hosts", text)]);
        let path = folder.path().join("hosts");
        assert_eq!(ansible("ansible-inventory", &path, &["--list"]), None, "{text}");
        assert!(Inventory::load(&path, &[]).is_err(), "{text}");
    }
}

#[test]
fn whole_inventories_import_to_specs_that_pass_their_checks() {
    let others = std::env::var_os("KUBEPLUMB_INVENTORIES").map(|folder| PathBuf::from(folder).read_dir().unwrap());
    let others = others.into_iter().flatten().map(|entry| entry.unwrap().path().join("hosts"));
    for path in others.filter(|path| path.exists()).chain([fixture("inventories/shop/hosts")]) {
        let beside = path.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let extra = beside.filter(|file| file.extension().is_some_and(|ending| ending == "yml"));
        let extra: Vec<String> = extra.map(|file| format!("@{}", file.display())).collect();
        match openshift::import(&path, &extra, &Given::default()) {
            Ok(imported) => {
                agrees(&path);
                support::checked(&imported);
            }
            Err(refusal) => assert_eq!(ansible("ansible-inventory", &path, &["--list"]), None, "{refusal:?}"),
        }
    }
}
