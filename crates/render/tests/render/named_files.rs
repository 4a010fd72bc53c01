//! A file that another file names is mounted, and restarts the reader of both.

use kubeplumb_protocol::paths::CLUSTER_CONFIGURATION;
use kubeplumb_protocol::{Bundle, Component, Reader};
use serde_json::{Value, json};

use crate::{control_plane, yaml_file};

fn rendered(api_server: Value, files: &[(&str, &str)]) -> Bundle {
    let files: Value = files.iter().map(|(path, content)| (*path, json!({"content": content}))).collect();
    control_plane(json!({"apiServer": api_server, "files": files}))
}

fn mounts(bundle: &Bundle) -> Vec<String> {
    let volumes = yaml_file(bundle, CLUSTER_CONFIGURATION)["apiServer"]["extraVolumes"].take();
    volumes.as_array().unwrap().iter().map(|volume| volume["hostPath"].as_str().unwrap().into()).collect()
}

fn read_by_api_server(bundle: &Bundle) -> Vec<&str> {
    let files = bundle.files.iter().filter(|(_, file)| file.readers.contains(&Reader::StaticPod(Component::ApiServer)));
    files.map(|(path, _)| path.as_str()).collect()
}

#[test]
fn names_are_followed_to_the_end_however_the_file_is_saved() {
    let admission = "plugins:\n- name: ImagePolicyWebhook\n  path: images/policy.json\n";
    for admission in [admission.into(), format!("\u{feff}---\r\n{}", admission.replace('\n', "\r\n"))] {
        let files = [
            ("/srv/admission.yaml", &*admission),
            ("/srv/ca.crt", "-----BEGIN CERTIFICATE-----"),
            (
                "/srv/images/hook.conf",
                "clusters: [{cluster: {certificate-authority: ../ca.crt}}]\nkubeconfig: hook.conf\nclient-key: c2VjcmV0",
            ),
            ("/srv/images/policy.json", "{\n\t\"imagePolicy\": {\"kubeConfigFile\": \"/srv/images/hook.conf\"}\n}"),
            ("/srv/unread", "x"),
        ];
        let bundle = rendered(json!({"flags": {"admission-control-config-file": files[0].0}}), &files);
        let followed: Vec<&str> = files[..4].iter().map(|(path, _)| *path).collect();
        assert_eq!(mounts(&bundle), followed);
        assert_eq!(read_by_api_server(&bundle), followed);
    }
}

#[test]
fn a_sockets_folder_is_mounted_and_a_urls_path_is_no_file() {
    let files = [
        ("/srv/authn.yaml", "anonymous: {conditions: [{path: /livez}]}"),
        (
            "/srv/egress.yaml",
            "egressSelections: [{name: cluster, connection: {transport: {uds: {udsName: /run/k/s}}}}]",
        ),
    ];
    let flags = json!({"authentication-config": files[0].0, "egress-selector-config-file": files[1].0});
    assert_eq!(mounts(&rendered(json!({"flags": flags}), &files)), ["/run/k", files[0].0, files[1].0]);
}

#[test]
fn whatever_a_pod_can_see_restarts_it() {
    let volumes = json!([{"name": "own", "hostPath": "/srv", "mountPath": "/own"}]);
    let files = [("/etc/ssl/certs/corp.pem", "x"), ("/opt/unread", "x"), ("/srv/deep/file", "x")];
    assert_eq!(read_by_api_server(&rendered(json!({"volumes": volumes}), &files)), [files[0].0, files[2].0]);
}

#[test]
fn a_unit_is_restarted_for_what_its_files_name() {
    let files = [
        ("/etc/proxy.d/a.env", "X=1"),
        ("/etc/systemd/system/containerd.service.d/own.conf", "[Service]\r\nEnvironmentFile=-/etc/x.env\r\n"),
        ("/etc/x.env", "# See /etc/x.env.old\nMORE='/etc/proxy.d/*.env'"),
        ("/etc/x.env.old", "X=2"),
        ("/etc/proxy.d/notes", "x"),
    ];
    let bundle = rendered(json!({}), &files);
    assert_eq!(
        files.map(|(path, _)| bundle.files[path].readers.contains(&Reader::Containerd)),
        [true, true, true, false, false]
    );
}
