use kubeplumb_import::openshift;

use crate::support::*;

#[test]
fn a_malformed_inventory_is_refused_with_its_line() {
    let cases = [
        "[nodes:children]\nnode1.example.com openshift_node_group_name=a",
        "[nodes:children]\nnode1.example.com",
        "[nodes]\nnode1 word",
        "[nodes]\nnode1 a='open",
        "[nodes]\nnode[3:1]",
        "[nodes]\nnode[1:3",
        "[nodes]\nopenshift_release=3.11",
        "[masters:vars]\nopenshift_release: 3.11",
        "[masters:vars]\nopenshift_node_groups=[{'name': 'a'}",
        "\n[nodes:vars]",
        "\n[nodes :children]",
        "\n[nodes",
        "[masters:children]\nmasters",
    ];
    for text in cases {
        assert_eq!(
            refused(import_files(&[("hosts", &format!("[masters]\n{text}\n"))])),
            ("malformed-input", 3),
            "{text}"
        );
    }
    assert_eq!(refused(import_files(&[("hosts.yml", "masters:\n  hosts:\n    - m\n")])), ("malformed-input", 2));
    assert_eq!(
        refused(import_files(&[("hosts", "[masters]"), ("group_vars/all", "a: 1\n\tb: 2")])),
        ("yaml-syntax", 2)
    );
    assert_eq!(refused(import_files(&[("hosts", "[web]\nw\n")])), ("malformed-input", 1));
}

#[test]
fn an_unrendered_template_is_refused_with_its_line() {
    let cases = [
        "\n{{ host }} a=1",
        "\n{% for host in hosts %}",
        "\nm1 {{MORE}}",
        "\n${master_ips}",
        "\n<master hostname>",
        "\nm1 openshift_ip={{BASE}}.1",
        "\n[{{ group }}]",
        "[all:vars]\nanything='{{ RELEASE }}'",
        "[all:vars]\nopenshift_master_cluster_hostname=api.${DOMAIN}",
        "[all:vars]\nopenshift_clusterid=${cluster_id}",
    ];
    for text in cases {
        let result = import_files(&[("hosts", &format!("[masters]\n{text}\n"))]);
        assert_eq!(refused(result), ("unrendered-placeholder", 3), "{text}");
    }
    let rendered = "oreg_url=r/ose-${component}:${version}\nA=1\nb={{ A }}\nc={{ vault_c }}\npassword={{ PW }}";
    checked(&import_variables(rendered).unwrap());
}

#[test]
fn a_dynamic_inventory_is_never_run() {
    use std::os::unix::fs::PermissionsExt;

    let folder = folder_of(&[("hosts", "[masters]\nm\n"), ("cloud.sh", "#!/bin/sh\ntouch \"$0.ran\"\n")]);
    let script = folder.path().join("cloud.sh");
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(refused(openshift::import(&script, &[], &given())), ("unreadable-input", 1));
    warns(&openshift::import(folder.path(), &[], &given()).unwrap(), "dynamic inventory", "not-read", 1);
    assert!(!folder.path().join("cloud.sh.ran").exists());
}

#[test]
fn input_past_a_limit_is_refused() {
    let chain = |link: &str, length| -> String {
        let links = (0..length).map(|n| format!("v{n}={}\n", link.replace("NEXT", &format!("v{}", n + 1))));
        format!("{}v{length}={}\nopenshift_portal_net={{{{ v0 }}}}", links.collect::<String>(), "x".repeat(4000))
    };
    let cases = [
        "[nodes]\nn[0:99999999999]".to_owned(),
        "[nodes]\nn[0:99][0:99][0:99]".into(),
        format!("a={}", "[".repeat(100)),
        "openshift_portal_net={% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".into(),
        "openshift_portal_net={{ 'x' * 99999999 }}".into(),
        format!("openshift_portal_net={{{{ 1{} }}}}", "+1".repeat(9000)),
        chain("{{ NEXT }}", 40),
        chain("['{{ NEXT }}', '{{ NEXT }}']", 30),
        chain("{{ NEXT }}{{ NEXT }}", 30),
    ];
    for text in cases {
        assert_eq!(refused(import_variables(&text)).0, "input-limit", "{text:.80}");
    }
    let longest = format!("openshift_portal_net={{{{ 1{} }}}}", "+1".repeat(8000));
    warns(&import_variables(&longest).unwrap(), "must be an IPv4 or IPv6 range", "not-imported", 4);
}
