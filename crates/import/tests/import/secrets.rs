use crate::magnum::import_texts;
use crate::support::*;

const SECRET: &str = "hunter2";

#[test]
fn no_secret_reaches_the_spec_or_a_finding() {
    let label = |value: &str| format!("openshift_node_labels={{'a': '{value}'}}");
    let cases = [
        "openshift_cloudprovider_kind=openstack\nopenshift_cloudprovider_openstack_password=hunter2".to_owned(),
        "ansible_ssh_pass=hunter2".into(),
        "openshift_https_proxy=http://me:hunter2@proxy:3128".into(),
        "openshift_http_proxy=me:hunter2/x@proxy".into(),
        "proxy_pw=hunter2\nopenshift_http_proxy=http://proxy/{{ proxy_pw }}".into(),
        "osm_api_server_args={'oidc-issuer-url': ['https://me:hunter2@example.com']}".into(),
        "osm_api_server_args={'oidc-client-secret': ['hunter2'], 'runtime-config': ['token=hunter2']}".into(),
        "osm_api_server_args={'feature-gates': ['password=hunter2']}".into(),
        "openshift_node_kubelet_args={'manifest-url-header': ['X-Auth:hunter2']}".into(),
        "openshift_node_groups=[{'name': 'a', 'edits': [{'key': 'kubeletArguments.manifest-url', 'value': ['http://a/?token=hunter2']}]}]".into(),
        "openshift_node_labels={'api_key': 'hunter2'}".into(),
        format!("db_password=hunter2\n{}", label("{{ db_password | upper | lower }}")),
        format!("db_password=hunter2\nplain={{{{ db_password }}}}\n{}", label("x{{ plain }}")),
        format!("plain=hunter2\ndb_password={{{{ plain }}}}\n{}", label("{{ plain }}")),
        format!("login={{\"on\": true, \"password\": \"hunter2\"}}\n{}", label("{{ login.values() | join }}")),
        format!("login={{'password': 'hunter2'}}\n{}", label("x{{ login }}")),
        format!("vault_x=hunter2\n{}", label("{{ hostvars.m1.vault_x }}{{ vars[\"vault_x\"] }}")),
        label("{{ \"hunter2\" | nosuchfilter }}"),
        label("{{ hunter2 hunter2 }}"),
        "password hunter2".into(),
        "[nodes]\nn ansible_password='hunter2".into(),
        "[nodes]\nn ansible_password=a hunter2".into(),
        "[nodes]\nme:hunter2@n".into(),
        "[nodes:children]\npassword=hunter2".into(),
    ];
    for text in cases {
        let result = import_variables(&text);
        assert!(!format!("{result:?}").contains(SECRET), "{text}\n{result:#?}");
        let findings = result.map_or_else(|refusal| refusal.0, |imported| imported.findings);
        assert!(findings.iter().any(|finding| finding.at.line >= 4), "nothing is said of {text}");
    }
}

#[test]
fn the_rest_of_a_map_with_a_secret_can_be_used() {
    let imported =
        import_variables("login={'user': 'ops', 'password': 'hunter2'}\nansible_user={{ login.user }}").unwrap();
    assert_eq!(checked(&imported)["provider"]["ssh"]["user"], "ops");
}

#[test]
fn what_is_encrypted_or_broken_is_reported_unread() {
    let vault = "$ANSIBLE_VAULT;1.1;AES256\n  68756e74657232";
    let variables = format!("ansible_user: !vault |\n  {vault}\n");
    let files = [("hosts", "[masters]\nm"), ("group_vars/all", &variables), ("group_vars/masters", vault)];
    let imported = import_files(&files).unwrap();
    warns(&imported, "`ansible_user` is left out: it is encrypted", "secret", 1);
    warns(&imported, "the file is encrypted", "not-read", 1);
    let broken = import_files(&[("hosts", "[masters]\nm"), ("group_vars/all", "password: \"hunter2\" x: [")]);
    assert!(!format!("{:?}", broken.unwrap_err()).contains(SECRET));
}

#[test]
fn magnums_secrets_are_left_out_too() {
    let template = "coe: kubernetes
http_proxy: http://me:hunter2@proxy
labels:
  grafana_admin_passwd: hunter2
  kubeapi_options: --oidc-client-secret hunter2 --event-ttl=2h --oidc-issuer-url=https://me:hunter2@a hunter2";
    let imported = import_texts(&[template]).unwrap();
    assert!(!format!("{imported:?}").contains(SECRET), "{imported:#?}");
    assert_eq!(checked(&imported)["controlPlane"]["apiServer"]["flags"], serde_json::json!({"event-ttl": "2h"}));
}
