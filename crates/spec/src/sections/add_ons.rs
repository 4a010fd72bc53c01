//! `addons`: manifests and Helm charts that come with the cluster.

use std::collections::BTreeMap;
use std::path::Path;

use kubeplumb_syntax::Sourced;
use serde_json::json;

use crate::findings::{Findings, Problem};
use crate::formats::{Format, LOCAL_PATH, NAME, credentials, is_dns_label, made_of};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{AddOn, AddOnSource, Chart};

const NAMESPACE: Format = Format::new("the name of a namespace", "kube-system", is_dns_label);
const CHART: Format = Format::new("a path or a URL", "charts/app", |text| !text.is_empty())
    .vetted(|text| text.split_once("://").and_then(|(_, rest)| credentials(rest.split('/').next()?)));
const VERSION: Format =
    Format::new("one exact version", "1.16.5", |text| made_of(text, ".+-") && !text.starts_with('-'));

pub fn shape() -> Shape {
    let add_on = Record::new("a key of an add-on")
        .described("manifests", Shape::one_or_list(Shape::Text(&LOCAL_PATH)), "Files or folders of YAML or JSON.")
        .described("chart", Shape::Text(&CHART), "A Helm chart: a folder, an archive or a URL.")
        .described("version", Shape::Text(&VERSION), "The version of a chart in a repository.")
        .described("values", Shape::Unread, "The chart's values.")
        .described("namespace", Shape::Text(&NAMESPACE), "For the objects that name none. It is made if it is missing.")
        .exclusive(&["manifests", "chart"]);
    Shape::map(&NAME, add_on.into())
}

pub fn read(spec: &Item, folder: &Path, findings: &mut Findings) -> BTreeMap<String, AddOn> {
    let mut add_ons = BTreeMap::new();
    for (name, item) in spec.entries_of("addons").filter(|(_, item)| item.entries().all(|(_, it)| !it.is_invalid())) {
        match source(item, folder) {
            Ok(source) => {
                let namespace = item.text_of("namespace").unwrap_or("default").into();
                add_ons.insert(name.to_owned(), AddOn { namespace, source, at: item.at.clone() });
            }
            Err(problem) if item.is_map() => findings.refuse(&format!("addons.{name}"), &item.at, problem),
            Err(_) => {}
        }
    }
    add_ons
}

fn source(item: &Item, folder: &Path) -> Result<AddOnSource, Problem> {
    let (version, values) = (item.text_of("version").map(String::from), item.get("values").map(Item::to_json));
    let Some(chart) = item.text_of("chart") else {
        let path = |item: &Item| Some(Sourced { value: folder.join(item.text()?), at: item.at.clone() });
        return match item.items_of("manifests") {
            [] => Err(Problem::new("missing-key", "has no objects", "add `manifests` or `chart`")),
            _ if version.is_some() || values.is_some() => {
                Err(Problem::new("conflict", "has `version` or `values`, which only a `chart` takes", "remove it"))
            }
            items => Ok(AddOnSource::Manifests(items.iter().filter_map(path).collect())),
        };
    };
    let is_url = chart.contains("://");
    if is_url && !chart.ends_with(".tgz") && version.is_none() {
        return Err(Problem::new("missing-key", "would follow its repository's newest version", "add `version`"));
    }
    let place = if is_url { chart.into() } else { folder.join(chart).display().to_string() };
    Ok(AddOnSource::Chart(Chart { place, version, values: values.unwrap_or(json!({})) }))
}
