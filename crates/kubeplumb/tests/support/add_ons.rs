//! Manifests and a chart for tests, beside a cluster's spec.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Cluster, pod_spec};

const TEMPLATE: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: drawn}
stringData: {key: "{{ randAlphaNum 20 }}"}
---
{{ toJson .Values.object }}
"#;

pub fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    json_patch::merge(&mut rest, &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}));
    rest
}

pub fn workload(kind: &str, name: &str, pod: Value) -> Value {
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    object("apps/v1", kind, name, json!({"spec": spec}))
}

pub fn web(name: &str, page: &str) -> Value {
    workload("Deployment", name, pod_spec(page))
}

impl Cluster {
    pub fn write_manifest(&self, name: &str, objects: &[Value]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), Vec::from_iter(objects.iter().map(kubeplumb_render::yaml)).join("---\n")).unwrap();
    }

    /// The folder `chart`, with a Secret that it draws at random, and the value `object`.
    pub fn write_chart(&mut self) {
        fs::create_dir_all(self.path("chart/templates")).unwrap();
        fs::write(self.path("chart/Chart.yaml"), "apiVersion: v2\nname: test\nversion: 1.0.0\n").unwrap();
        fs::write(self.path("chart/templates/all.yaml"), TEMPLATE).unwrap();
        self.find_helm();
    }

    /// Where scripts/test puts it.
    pub fn find_helm(&mut self) {
        let folder = Path::new(env!("CARGO_BIN_EXE_kubeplumb")).with_file_name("helm/bin");
        self.variables.push(("PATH".into(), format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())));
    }
}
