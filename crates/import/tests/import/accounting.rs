//! Nothing is lost silently.

use kubeplumb_import::{Imported, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::magnum;
use crate::support::*;

/// Without the names of temporary folders.
fn summary(result: Result<Imported>) -> String {
    let Imported { spec, findings } =
        result.unwrap_or_else(|refusal| Imported { spec: String::new(), findings: refusal.0 });
    let words = |message: &str| message.split(' ').map(|word| word.rsplit('/').next().unwrap()).collect::<String>();
    spec + &findings.iter().map(|it| format!("{}:{}\n", it.at.line, words(&it.message))).collect::<String>()
}

/// A setting that was dropped in silence would not be missed.
fn every_line_counts(texts: &[String], import: impl Fn(&[&str]) -> Result<Imported>) {
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let whole = summary(import(&texts));
    assert!(whole.contains("nodeGroups") && whole == summary(import(&texts)));
    for (file, text) in texts.iter().enumerate() {
        for (number, line) in
            text.lines().enumerate().filter(|(_, line)| line.contains(['=', ':']) && !line.starts_with('['))
        {
            let mut lines: Vec<&str> = text.lines().collect();
            lines[number] = "";
            let (without, mut changed) = (lines.join("\n"), texts.clone());
            changed[file] = &without;
            assert_ne!(summary(import(&changed)), whole, "nothing accounts for: {line}");
        }
    }
}

#[test]
fn taking_any_setting_out_of_an_inventory_changes_the_result() {
    let names = ["hosts", "group_vars/OSEv3.yml", "host_vars/web1.yml"];
    let texts = names.map(|name| std::fs::read_to_string(fixture("inventories/shop").join(name)).unwrap());
    every_line_counts(&texts, |texts| import_files(&names.into_iter().zip(texts.iter().copied()).collect::<Vec<_>>()));
}

#[test]
fn taking_any_setting_out_of_a_magnum_cluster_changes_the_result() {
    every_line_counts(&magnum::fixtures(), magnum::import_texts);
}

#[test]
fn a_repeated_key_and_a_file_that_ansible_does_not_read_are_reported() {
    let files = [("hosts", "[masters]\nm"), ("group_vars/all", "a: 1\na: 2"), ("group_vars/master.yml", "b: 1")];
    let imported = import_files(&files).unwrap();
    assert_eq!(saying(&imported, "`a` is set again on line 2").at.line, 1);
    assert!(saying(&imported, "Ansible does not read this file").at.file.ends_with("master.yml"));
}

const NAMES: &[&str] = &[
    "openshift_node_groups",
    "openshift_node_labels",
    "openshift_node_kubelet_args",
    "openshift_node_group_name",
    "osm_controller_args",
    "openshift_portal_net",
    "openshift_master_cluster_hostname",
    "openshift_cloudprovider_kind",
    "openshift_no_proxy",
    "openshift_http_proxy",
    "openshift_ip",
    "openshift_aws_node_groups",
    "openshift_aws_vpc",
    "openshift_aws_node_group_config",
    "openshift_clusterid",
    "ansible_host",
    "ansible_user",
    "openshift_new",
    "mine",
];

fn value() -> impl Strategy<Value = serde_json::Value> {
    let key = prop::sample::select(&["name", "labels", "edits", "key", "value", "group", "compute", "v", "a: b #"][..]);
    let text = "aws|kubeletArguments\\.v|a=b|[a-z0-9=,:. \n'\"#\\[*&!%é-]{0,6}";
    let leaf = prop_oneof![text.prop_map(Into::into), (0..300).prop_map(Into::into), Just(true.into())];
    leaf.prop_recursive(4, 12, 3, move |inner| {
        let map = prop::collection::vec((key.clone(), inner.clone()), 0..4).prop_map(|it| it.into_iter().collect());
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Into::into), map]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_value_of_any_variable_is_accounted_for_in_a_spec_that_passes_its_checks(
        name in prop::sample::select(NAMES),
        value in value(),
        section in prop::sample::select(&["all", "masters", "nodes"][..]),
        hosts in prop::sample::select(&["[masters]\nm\n[nodes]\nn\n", "[masters]\n[nodes]\n"][..]),
    ) {
        let import = |variables: &str| import_files(&[("hosts", hosts), (&format!("group_vars/{section}"), variables)]);
        let result = import(&format!("{name}: {value}"));
        match &result {
            Ok(imported) => _ = checked(imported),
            Err(refusal) => prop_assert_eq!(&refusal.0[0].message, "`openshift_node_groups` is not a list"),
        }
        prop_assert_ne!(summary(result), summary(import("")));
    }
}
