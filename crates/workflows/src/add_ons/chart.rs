//! Has the operator's own `helm` render a chart. It never talks to the cluster, and no hook runs.

use std::io::{Seek, Write};
use std::process::Command;

use anyhow::Result;
use kubeplumb_plan::InvalidSpec;
use kubeplumb_protocol::{file_digest, sha256};
use kubeplumb_spec::{AddOn, Chart};

use serde_json::{Value, json};

use super::{manifests, refusal};

/// Of all that the objects follow from, but for what the chart draws at random. What a URL names is taken to stay.
pub fn digest(
    Chart { place, version, values }: &Chart,
    add_on: &AddOn,
    kubernetes: &str,
    salt: &str,
) -> Result<String> {
    let mut source = vec![json!(place)];
    if !place.contains("://") {
        let unreadable =
            |error: walkdir::Error| refusal(&add_on.at, error.to_string(), "`chart` starts at the spec's folder");
        let files = manifests::files_in(place.as_ref()).map_err(unreadable)?.into_iter();
        source =
            files.map(|file| Ok(json!([file.strip_prefix(place)?, file_digest(&file)?]))).collect::<Result<_>>()?;
    }
    Ok(sha256(json!([salt, source, version, values, add_on.namespace, kubernetes]).to_string()))
}

pub fn render(
    name: &str,
    Chart { place, version, values }: &Chart,
    add_on: &AddOn,
    kubernetes: &str,
) -> Result<Vec<Value>> {
    let mut helm = Command::new("helm");
    helm.args(["template", "--include-crds", "--no-hooks", "--values=-"]);
    helm.args([format!("--namespace={}", add_on.namespace), format!("--kube-version={kubernetes}")]);
    helm.args(version.iter().map(|version| format!("--version={version}")));
    match place.trim_end_matches('/').rsplit_once('/').filter(|_| place.starts_with("http") && !place.ends_with(".tgz"))
    {
        Some((repository, chart)) => helm.args([&format!("--repo={repository}"), "--", name, chart]),
        None => helm.args(["--", name, place]),
    };
    let mut input = tempfile::tempfile()?;
    input.write_all(values.to_string().as_bytes()).and_then(|()| input.rewind())?;
    let failed =
        |cause: &str, help| refusal(&add_on.at, format!("the chart of `{name}` does not render: {cause}"), help);
    let output = helm
        .stdin(input)
        .output()
        .map_err(|error| failed(&format!("cannot run helm: {error}"), "install Helm 3 or 4"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let lines = said.lines().filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
        Err(failed(
            &Vec::from_iter(lines.map(str::trim)).join(" ").replacen("Error: ", "", 1),
            "correct the chart or its `values`",
        ))?;
    }
    // What it has pulled comes before the first document.
    let text = String::from_utf8(output.stdout)?;
    let objects = manifests::parse("", &text[text.find("---").unwrap_or_default()..]);
    let objects =
        objects.map_err(|InvalidSpec(errors)| failed(&errors[0].message, "see what `helm template` prints"))?;
    Ok(objects.into_iter().map(|object| object.value).collect())
}
