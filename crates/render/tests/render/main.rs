mod bundles;
mod escaping;
mod named_files;
mod schema;

use std::collections::BTreeMap;
use std::path::Path;

use kubeplumb_protocol::Bundle;
use kubeplumb_render::{CloudFacts, Facts, Rendered, render};
use kubeplumb_spec::{Checked, FileSource, Spec};
use kubeplumb_syntax::Diagnostic;
use serde_json::{Value, json};

const SECRET: &str = "hunter2-hunter2";

/// Adds the keys that every spec needs.
fn check(mut document: Value) -> Checked {
    let header = [("apiVersion", "kubeplumb/v1"), ("kind", "Cluster"), ("name", "demo"), ("kubernetes", "1.34")];
    for (key, value) in header {
        document.as_object_mut().unwrap().entry(key).or_insert(value.into());
    }
    kubeplumb_spec::parse("cluster.yaml", &format!("{document:#}"), Path::new(env!("CARGO_MANIFEST_DIR")))
}

#[track_caller]
fn spec(document: Value) -> Spec {
    let checked = check(document);
    let printed: String = checked.findings.iter().map(|finding| finding.render(false) + "\n").collect();
    checked.spec.unwrap_or_else(|| panic!("{printed}"))
}

fn try_render(spec: &Spec) -> Result<BTreeMap<String, Rendered>, Vec<Diagnostic>> {
    let read_secret = |source: &FileSource| match source {
        FileSource::SecretEnv(name) if name == "UNSET" => Err("UNSET is not set".to_owned()),
        FileSource::SecretEnv(name) if name == "HUGE" => Ok(vec![b'x'; 1 << 20]),
        _ => Ok(SECRET.into()),
    };
    let facts = Facts {
        version: "1.34.3".into(),
        endpoint: "10.77.0.1:6443".into(),
        node_network: Some("10.77.0.0/24".into()),
        image_repository: "kubeplumb.invalid".into(),
        etcd_tag: spec.etcd_tag.clone().or(spec.groups[0].hosts.is_empty().then(|| "3.5.16-0".into())),
        containerd_base: json!({"version": 2}),
        controller_manager_flags: &[("kube-api-burst", "200")],
        images: spec.image_archives.iter().map(|_| ("example.com/app:1".into(), "digest".into())).collect(),
        cloud: spec.provider.cloud().map(|_| CloudFacts {
            config: SECRET.into(),
            keys: spec
                .cloud_config
                .iter()
                .map(|it| ((it.section.clone(), it.key.clone()), it.values.clone()))
                .collect(),
            controller_flags: Vec::new(),
            volume_driver: None,
            add_ons: &|_| Vec::new(),
        }),
        salt: "salt",
        read_secret: &read_secret,
    };
    render(spec, &facts)
}

#[track_caller]
fn control_plane(settings: Value) -> Bundle {
    try_render(&spec(json!({"controlPlane": settings}))).unwrap().remove("control-plane").unwrap().bundle
}

/// Reads a generated file as Kubernetes does.
fn yaml_file(bundle: &Bundle, path: &str) -> Value {
    kubeplumb_syntax::yaml::parse(path, bundle.text(path).unwrap()).unwrap()[0].to_json()
}
