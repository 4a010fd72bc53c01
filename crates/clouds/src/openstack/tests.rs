//! The parts that need no cloud.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::change::Layout;
use super::credentials::{Credentials, Environment};
use super::record::{self, Make, Named, Network, Record, Site};
use super::resolve::Resolved;
use super::services::{Balancers, check_cinders_type, choose_balancers, choose_provider, had_volume_driver};
use super::{Cluster, template};
use crate::{Comparison, Found, InfraSpec, Instance};

const ONE: &str = "clouds:\n  a:\n    region_name: One\n    verify: false\n    auth: {username: u, project_id: p}\n";

/// Both files are always written, so that the machine's own are never read.
fn find(clouds: &str, secure: &str, variables: &[(&str, &str)]) -> Result<Credentials> {
    let home = tempfile::tempdir()?;
    let folder = home.path().join("openstack");
    fs_err::create_dir(&folder)?;
    fs_err::write(folder.join("clouds.yaml"), clouds)?;
    fs_err::write(folder.join("secure.yaml"), secure)?;
    let mut environment: Environment = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    environment.insert("XDG_CONFIG_HOME".into(), home.path().display().to_string());
    Credentials::find(None, &environment)
}

fn with_password(written: &str) -> String {
    format!("clouds:\n  a:\n    auth:\n      password: {written}\n")
}

#[test]
fn a_password_is_read_as_written_whatever_the_editor() {
    let passwords = [
        ("0123", "0123"),
        ("1e3", "1e3"),
        ("yes", "yes"),
        ("a#b # remark", "a#b"),
        (r"'it''s: #\n'", r"it's: #\n"),
        (r#"" a\"b\\ ""#, r#" a"b\ "#),
    ];
    for (written, meant) in passwords {
        for (start, end) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let saved = |text: &str| format!("{start}{}", text.replace('\n', end));
            let found = find(&saved(ONE), &saved(&with_password(written)), &[]).unwrap();
            let user = json!({"name": "u", "domain": {"id": "default"}, "password": meant});
            assert_eq!(found.login().unwrap()["auth"]["identity"]["password"]["user"], user);
            assert_eq!((found.get(&["region_name"]), found.is_insecure()), (Some("One"), true));
        }
    }
}

#[test]
fn variables_fill_in_an_entry_or_take_its_place() {
    let password = |secure: &str, variables: &[(&str, &str)]| {
        find(ONE, secure, variables).unwrap().need("password").unwrap().to_owned()
    };
    assert_eq!(password("", &[("OS_PASSWORD", "typed")]), "typed");
    assert_eq!(password(&with_password("kept"), &[("OS_PASSWORD", "typed")]), "kept");

    let url = ("OS_AUTH_URL", "https://keystone.example");
    let mut openrc = vec![url, ("OS_TOKEN", "t"), ("OS_TENANT_NAME", "old"), ("OS_PROJECT_DOMAIN_NAME", "D")];
    let login = find(ONE, "", &openrc).unwrap().login().unwrap();
    assert_eq!(login["auth"]["identity"], json!({"methods": ["token"], "token": {"id": "t"}}));
    assert_eq!(login["auth"]["scope"]["project"], json!({"name": "old", "domain": {"name": "D"}}));
    openrc.push(("OS_CLOUD", "a"));
    assert_eq!(find(ONE, "", &openrc).unwrap().get(&["auth_url", "token", "username"]), Some("u"));
}

#[test]
fn a_stray_variable_does_not_change_how_an_entry_logs_in() {
    let stray = [("OS_PASSWORD", "typed"), ("OS_TOKEN", "stray"), ("OS_AUTH_TYPE", "password")];
    let identity = |entry: &str| {
        let found = find(ONE, &format!("clouds:\n  a: {entry}\n"), &stray).unwrap();
        found.login().unwrap()["auth"]["identity"].clone()
    };
    assert_eq!(identity("{auth: {token: t}}"), json!({"methods": ["token"], "token": {"id": "t"}}));
    let application = identity("{auth: {application_credential_id: i, application_credential_secret: s}}");
    assert_eq!(application["application_credential"], json!({"id": "i", "secret": "s"}));
    assert_eq!(identity("{auth_type: v3password, auth: {token: t}}")["password"]["user"]["password"], "typed");
}

#[test]
fn an_error_says_where_and_never_quotes_a_password() {
    let refused = |secure: &str, variables: &[(&str, &str)], said: &str| {
        let error = format!("{:#}", find(ONE, secure, variables).and_then(|it| it.login()).unwrap_err());
        assert!(error.contains(said) && !error.contains("hunter2"), "{error}");
    };
    for written in ["\"hunter2", "[hunter2]", "*hunter2", "hunter2: x", "hunter2\n      password: hunter2"] {
        refused(&with_password(written), &[], "secure.yaml");
    }
    let secure = with_password("hunter2");
    refused(&secure, &[("OS_CLOUD", "b")], "no cloud called `b`; it has: a");
    refused(&format!("{secure}  b: {{username: v}}\n"), &[], "clouds.yaml: a, b");
    refused(&format!("{secure}    auth_type: v3oidcpassword\n"), &[], "cannot log in by `oidcpassword`");
    let openrc = [("OS_AUTH_URL", "https://keystone.example"), ("OS_PASSWORD", "hunter2")];
    refused("", &openrc, "`username` (OS_USERNAME) is missing");
}

/// For a cluster with one group, `web`. `text` is its user data and the name of its key pair.
fn layout(flavor: &str, text: &str, now: Option<&Layout>, live: &[Instance]) -> Layout {
    let spec = json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "shop", "kubernetes": "1.34",
        "provider": {"openstack": {}}, "defaults": {"machine": {"type": flavor, "image": "debian"}},
        "nodeGroups": {"web": {"count": 1, "autoscale": {"min": 1, "max": 5}}},
    });
    let spec = kubeplumb_spec::parse("cluster.yaml", &spec.to_string(), Path::new(".")).spec.unwrap();
    let named = |name: &str| Named { id: name.into(), name: name.into() };
    let make = Make {
        flavor: named(flavor),
        image: named("debian"),
        keypair: Some(text.into()),
        zones: Vec::new(),
        has_volume_zones: false,
        root_gib: None,
        data_gib: None,
        is_spread: false,
    };
    let network = Network::Made { cidr: "10.0.0.0/16".into() };
    let external_network = Some("public".into());
    let site =
        Site { network, external_network, has_balancer: false, balancer_provider: None, checks_readiness: false };
    let makes = spec.groups.iter().map(|group| (group.name.clone(), make.clone())).collect();
    let user_data = spec.groups.iter().map(|group| (group.name.clone(), text.to_owned())).collect();
    let infra_spec =
        InfraSpec { control_plane: vec!["shop-control-plane-1".into()], user_data, ..InfraSpec::default() };
    Cluster::new(&spec, "owner", &Found::default()).next(Resolved { site, makes }, &infra_spec, now, live).unwrap()
}

fn worker(request: &Value) -> Value {
    let file: Value = serde_json::from_str(request["files"]["workers-web.yaml"].as_str().unwrap()).unwrap();
    file["resources"]["server"]["properties"].clone()
}

#[test]
fn a_users_text_reaches_heat_as_data() {
    let text = "#!/bin/sh\r\necho %index% {get_param: index} \"é\\n\" 'a': $HOME\t\n---\n";
    let layout = layout("small", text, None, &[]);
    let request = template::request(&layout, &BTreeMap::new());
    let resources = &request["template"]["resources"];
    for server in [&worker(&request), &resources["shop-control-plane-1"]["properties"]] {
        assert_eq!([&server["user_data"], &server["key_name"], &server["user_data_format"]], [text, text, "RAW"]);
    }
    // Heat replaces this word anywhere in a group's definition.
    assert_eq!(resources["group_web"].to_string().matches("%index%").count(), 1);
    let kept: Record = serde_json::from_str(request["files"][record::FILE].as_str().unwrap()).unwrap();
    assert!(kept == layout.record);
}

/// The autoscaler has asked for three workers, and one is there.
fn scaled_up() -> (Layout, [Instance; 2]) {
    let mut now = layout("small", "true", None, &[]);
    now.sizes.insert("web".into(), 3);
    let live = [("control-plane", 1), ("web", 0)].map(|(group, number)| Instance {
        name: format!("shop-{group}-{number}"),
        group: group.into(),
        id: String::new(),
        private: None,
        public: None,
    });
    (now, live)
}

#[test]
fn a_repair_that_is_cut_short_keeps_an_autoscaled_size() {
    let (whole, live) = scaled_up();
    let mut cleared = whole.cleared(&live);
    cleared.record = serde_json::from_value(json!(cleared.record)).unwrap();
    assert_eq!((cleared.sizes["web"], cleared.lacks_servers(&live)), (1, true));
    assert!(layout("small", "true", Some(&cleared), &live) == whole);
    assert!(!cleared.with_only(&live).lacks_servers(&live), "removing a machine settles the size");
}

#[test]
fn an_edit_leaves_running_servers_and_an_autoscaled_size() {
    let (now, live) = scaled_up();
    let request = template::request(&layout("large", "true", Some(&now), &live), &now.sizes);
    assert_eq!(request["parameters"], json!({}));
    assert_eq!(request["template"]["resources"]["shop-control-plane-1"]["properties"]["flavor"], "small");
    assert_eq!(worker(&request)["flavor"], json!({"if": ["earlier_0", "small", "large"]}));
}

#[test]
fn a_changed_node_port_range_is_told_under_its_flag() {
    let record = layout("small", "true", None, &[]).record;
    let changed = |range: &str| {
        let spec = json!({
            "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "shop", "kubernetes": "1.34",
            "provider": {"openstack": {}}, "defaults": {"machine": {"type": "small", "image": "debian"}},
            "controlPlane": {"apiServer": {"flags": {"service-node-port-range": range}}},
        });
        let spec = kubeplumb_spec::parse("cluster.yaml", &spec.to_string(), Path::new(".")).spec.unwrap();
        Cluster::new(&spec, "owner", &Found::default()).changed_node_ports(&record)
    };
    assert_eq!(changed("30000-32767"), None);
    let expected = Comparison {
        group: "control-plane".into(),
        setting: "apiServer.flags.service-node-port-range".into(),
        wanted: Some("20000-22767".into()),
        found: Some("30000-32767".into()),
    };
    assert_eq!(changed("20000-22767"), Some(expected));
}

#[test]
fn a_stacks_record_of_format_1_opens_whole() {
    let sample = include_str!("../../../workflows/tests/format-1/cloud/kubeplumb-1.json");
    let record: Record = serde_json::from_str(sample).unwrap();
    assert_eq!(record.workers["pool"].make_of("demo-pool-0").flavor.name, "m1.small");
    assert_eq!(serde_json::to_string(&record).unwrap(), sample);
}

#[test]
fn only_a_new_control_plane_machine_joins_the_server_group() {
    let hints = |layout: &Layout| {
        let mut request = template::request(layout, &BTreeMap::new());
        request["template"]["resources"]["shop-control-plane-1"]["properties"]["scheduler_hints"].take()
    };
    let (mut now, live) = scaled_up();
    assert_eq!(hints(&now), json!({"group": {"get_resource": "apart"}}));
    now.record.control_plane.kept.values_mut().for_each(|make| make.is_spread = false);
    assert_eq!(hints(&layout("small", "true", Some(&now), &live)), Value::Null);
}

#[test]
fn octavias_provider_is_one_that_it_has() {
    let choose = |asked: Option<&str>, offered: &[&str]| {
        let offered = Vec::from_iter(offered.iter().map(|it| it.to_string()));
        choose_provider(asked.map(String::from), &offered).unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(choose(None, &["ovn", "amphora"]), "amphora");
    assert_eq!(choose(None, &["f5", "ovn"]), "ovn");
    assert_eq!(choose(Some("ovn"), &["ovn", "amphora"]), "ovn");
    assert!(choose(Some("amphora"), &["ovn"]).ends_with("one of Octavia's: ovn"));
}

#[test]
fn ovn_gets_what_it_accepts_in_the_stack_and_in_the_config() {
    let mut layout = layout("small", "true", None, &[]);
    (layout.record.site.has_balancer, layout.record.site.balancer_provider) = (true, Some("ovn".into()));
    let resources = &template::request(&layout, &BTreeMap::new())["template"]["resources"];
    assert_eq!(resources["api"]["properties"]["provider"], "ovn");
    assert_eq!(resources["api_pool"]["properties"]["lb_algorithm"], "SOURCE_IP_PORT");
    assert_eq!(resources["api_listener"]["properties"].get("allowed_cidrs"), None);

    let text = "{apiVersion: kubeplumb/v1, kind: Cluster, name: c, kubernetes: '1.34', provider: {openstack: {}}, \
        defaults: {machine: {type: t, image: i}}}";
    let spec = kubeplumb_spec::parse("", text, Path::new(".")).spec.unwrap();
    let found = Found([("lb-provider".into(), "ovn".into())].into());
    let entries = Cluster::new(&spec, "owner", &found).entries(&found);
    let value = |key: &str| entries.iter().find(|it| it.key == key).and_then(|it| it.value.clone()).unwrap();
    assert_eq!(["lb-provider", "lb-method", "manage-security-groups"].map(value), ["ovn", "SOURCE_IP_PORT", "true"]);
}

fn recorded(facts: &[(&str, &str)]) -> Found {
    Found(facts.iter().map(|&(key, value)| (key.into(), value.into())).collect())
}

#[test]
fn a_cluster_that_exists_keeps_its_balancers_whatever_octavia_answers() {
    let (new, old) = (recorded(&[("enabled", "true")]), recorded(&[("project", "p"), ("enabled", "true")]));
    assert!(choose_balancers(None, None, &new).is_err());
    assert_eq!(choose_balancers(None, None, &old).unwrap(), Balancers { is_enabled: true, provider: None });

    let choose = |asked: &str, known| choose_balancers(Some(asked.into()), Some(&["ovn".into()]), known);
    let migrated = recorded(&[("project", "p"), ("enabled", "true"), ("lb-provider", "gone")]);
    assert!(choose("gone", &new).is_err() && choose("other", &migrated).is_err());
    for kept in [choose("gone", &old), choose("gone", &migrated), choose_balancers(None, None, &migrated)] {
        assert_eq!(kept.unwrap().provider.as_deref(), Some("gone"));
    }
}

#[test]
fn a_cluster_of_0_2_0_is_taken_to_have_the_volume_driver_that_its_spec_names() {
    assert!(had_volume_driver(&recorded(&[("project", "p")])));
    assert!(!had_volume_driver(&recorded(&[("project", "p"), ("has-volume-driver", "false")])));
    assert!(!had_volume_driver(&Found::default()));
}

#[test]
fn cinder_csi_for_1_33_needs_the_old_service_type() {
    assert!(check_cinders_type(33, false).unwrap_err().to_string().contains("`volumev3`"));
    assert!(check_cinders_type(33, true).is_ok() && check_cinders_type(34, false).is_ok());
}
