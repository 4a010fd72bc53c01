//! The values are Ansible's: the target `ansible_oracle` compares all of these inventories with it.

use std::sync::Arc;

use kubeplumb_import::ansible::Inventory;
use kubeplumb_import::openshift;
use serde_json::{Value, json};

use crate::support::*;

fn listing(name: &str) -> Value {
    Inventory::load(&fixture("inventories").join(name), &[]).unwrap().listing()
}

#[test]
fn a_value_after_a_host_loses_one_more_pair_of_quotes() {
    let hosts = &listing("syntax/hosts")["hostvars"];
    assert_eq!((&hosts["one"]["quoted_number"], &hosts["two"]["quoted_number"]), (&json!(5), &json!("5")));
    assert_eq!(hosts["two"]["map"], json!({"a": {"b": [1.5]}}));
    assert_eq!((&hosts["one"]["release"], &hosts["one"]["padded"]), (&json!(3.1), &json!("010")));
    assert_eq!(hosts["ported2"]["ansible_port"], 2222);
    assert!(["padded08", "step8", "casedA", "two2xb", "2001:db8::1"].iter().all(|host| hosts.get(host).is_some()));
}

#[test]
fn the_strongest_definition_wins() {
    let a = &listing("layers/hosts")["hostvars"]["a"];
    let expected = json!({
        "own": "inline", "file_beats_own": "file", "depth": "db", "by_name": "web", "by_priority": "first",
        "all_file_beats_group": "file", "map": {"b": 2}, "order": 2, "nested": true, "dotted": true,
    });
    assert_eq!(a, &expected);
    assert_eq!(listing("folder")["hostvars"], json!({"a": {"x": 2, "z": 1}}));
}

#[test]
fn yaml_has_pythons_types() {
    let alone = &listing("yaml/hosts")["hostvars"]["alone"];
    assert_eq!(alone["booleans"], json!([true, false, true, false, true, "y", "n", "yes"]));
    assert_eq!(alone["shallow"], json!([{"a": 1, "b": 2}, "two words"]));
    assert_eq!(alone["quoted"], "one two three");
}

#[test]
fn templates_are_evaluated_for_each_host() {
    let inventory = Arc::new(Inventory::load(&fixture("inventories/templates/hosts"), &[]).unwrap());
    assert_eq!(inventory.evaluate("m2.example.com", "t_host"), "m2-m2.example.com-masters");
    assert_eq!(inventory.evaluate("m1.example.com", "t_extract"), json!(["r1", "r2"]));
    assert_eq!(inventory.evaluate("m1.example.com", "t_unsafe"), "{{ domain }}");
}

#[test]
fn extra_variables_win_over_all_and_the_last_over_the_first() {
    let folder = folder_of(&[("hosts", "[masters]\nm ansible_user=a\n"), ("vars.yml", "ansible_user: b")]);
    let file = format!("@{}", folder.path().join("vars.yml").display());
    for (extra, user) in
        [([&*file, "x=1"], "b"), ([&file, "x=1 ansible_user=c"], "c"), (["{ansible_user: d}", &file], "b")]
    {
        let imported = openshift::import(&folder.path().join("hosts"), &extra.map(String::from), &given()).unwrap();
        assert_eq!(checked(&imported)["provider"]["ssh"]["user"], user);
    }
}

#[test]
fn a_value_that_cannot_be_known_is_reported_and_never_guessed() {
    let cases = [
        ("{{ lookup('env', 'HOME') | default('10.1.0.0/16') }}", "comes from a lookup"),
        ("{{ lookup('pipe', 'echo 10.1.0.0/16') }}", "comes from a lookup"),
        ("{{ ansible_default_ipv4.network | default('10.1.0.0') }}/16", "machine fact `ansible_default_ipv4`"),
        ("{{ base }}.0.0/16", "refers to `base`"),
        ("{{ base ~ '.0.0/16' }}", "refers to `base`"),
        ("{{ openshift_portal_net }}", "refers to itself"),
        ("{{ '10.1.0.0/8' | ipsubnet(16, 1) }}", "unknown filter"),
        ("{% include 'hosts' %}", "cannot be evaluated"),
        ("${base}.0.0/16", "a sample's"),
        ("<YOUR RANGE>", "a sample's"),
    ];
    for (value, cause) in cases {
        let imported = import_variables(&format!("openshift_portal_net={value}")).unwrap();
        warns(&imported, cause, if cause.contains("fact") { "computed-value" } else { "unknown-value" }, 4);
        assert_eq!(checked(&imported)["network"]["serviceCIDR"], "<FILL IN>");
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let [hosts, variables] = ["hosts", "group_vars/OSEv3.yml"]
        .map(|name| std::fs::read_to_string(fixture("inventories/shop").join(name)).unwrap());
    let import = |save: fn(&str) -> String| {
        import_files(&[("hosts", &save(&hosts)), ("group_vars/OSEv3.yml", &save(&variables))]).unwrap().spec
    };
    assert_eq!(import(|text| format!("\u{feff}{}", text.replace('\n', " \r\n"))), import(str::to_owned));
}

#[test]
fn a_host_gets_one_user() {
    let hosts =
        "[masters]\nm1 ansible_host=admin@h1 ansible_user=bob\n[nodes]\nn1 ansible_host=admin@h2 ansible_user=eve\n";
    assert_eq!(checked(&import_files(&[("hosts", hosts)]).unwrap())["controlPlane"]["hosts"][0], "bob@h1");
}

#[test]
fn the_sdns_policies_and_node_ranges_are_kept() {
    let variables = "os_sdn_network_plugin_name=redhat/openshift-ovs-networkpolicy\nosm_host_subnet_length=9";
    let network = &checked(&import_variables(variables).unwrap())["network"];
    assert_eq!((&network["policy"], &network["nodeMask"]), (&json!(true), &json!(23)));
}
