//! What `openstack coe ... show` prints, and what the REST API answers.

use std::path::Path;

use crate::data::{Data, Kind, Origin};
use crate::draft::Draft;
use crate::input::{self, start_of};
use crate::secrets::is_secret_name;
use crate::{Refusal, Result};

const ORDER: &str =
    "give the template, then the cluster, then its node groups, each from `openstack coe ... show -f json`";

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Template,
    Cluster,
    NodeGroup,
}

impl Sort {
    fn noun(self) -> &'static str {
        match self {
            Self::Template => "cluster template",
            Self::Cluster => "cluster",
            Self::NodeGroup => "node group",
        }
    }

    fn of(object: &Data) -> Option<Self> {
        let has = |keys: &[&str]| object.entries().iter().any(|(key, _)| keys.contains(&&**key));
        if has(&["coe", "external_network_id", "network_driver"]) {
            Some(Self::Template)
        } else if has(&["cluster_template_id", "master_count"]) {
            Some(Self::Cluster)
        } else {
            has(&["role", "min_node_count", "node_count"]).then_some(Self::NodeGroup)
        }
    }
}

/// The file's objects: one, or those of a list.
pub fn read(draft: &mut Draft, path: &Path, sort: Sort) -> Result<Vec<Data>> {
    let (text, start) = (input::read(path)?, start_of(path));
    if text.trim_start().starts_with("+-") {
        return Err(Refusal::malformed(&start, "this is a table, in which long values are cut or wrapped", ORDER));
    }
    let mut findings = Vec::new();
    let document = input::yaml(&text, &Origin::new(&start, ""), &mut findings)?;
    draft.adopt_findings(&findings);
    let listed = ["clustertemplates", "clusters", "nodegroups"].iter().find_map(|key| document.get(key));
    let objects: Vec<Data> = listed.unwrap_or(&document).items().iter().enumerate().map(tidy).collect();
    let stranger = objects.iter().find(|object| Sort::of(object) != Some(sort));
    if let Some(stranger) = stranger.or(objects.is_empty().then_some(&document)) {
        let found = Sort::of(stranger).map_or(String::new(), |found| format!(", but a {}", found.noun()));
        return Err(Refusal::malformed(&stranger.origin.at(), format!("this is not a {}{found}", sort.noun()), ORDER));
    }
    objects.iter().try_for_each(refuse_placeholders)?;
    Ok(objects)
}

/// The one object of a file, or the one that `wanted` names.
pub fn only(mut objects: Vec<Data>, wanted: Option<&Data>, sort: Sort) -> Result<Data> {
    let is_wanted = |object: &Data| {
        ["uuid", "name"].iter().any(|key| object.get(key).is_some_and(|it| Some(&it.kind) == wanted.map(|it| &it.kind)))
    };
    match objects.iter().position(is_wanted) {
        None if objects.len() > 1 => {
            Err(Refusal::malformed(&objects[1].origin.at(), format!("this is a second {}", sort.noun()), ORDER))
        }
        found => Ok(objects.swap_remove(found.unwrap_or(0))),
    }
}

fn tidy((index, object): (usize, &Data)) -> Data {
    let root = Origin { name: "".into(), object: index, ..object.origin.clone() };
    let field = |(key, value): &(String, Data)| {
        let mut value = value.clone().renamed(root.key(key)).structured();
        // The client prints these for null.
        if value.text().is_some_and(|text| ["-", "None"].contains(&&*text)) {
            value.kind = Kind::Null;
        }
        (key.clone(), value)
    };
    Data::new(Kind::Map(object.entries().iter().map(field).collect()), &object.origin)
}

fn refuse_placeholders(data: &Data) -> Result<()> {
    let is_unfilled = |text: String| pattern!(r"\{\{.*\}\}|^\$\{?[A-Z][A-Z0-9_]*\}?$").is_match(&text);
    if data.text().is_some_and(is_unfilled) && !is_secret_name(&data.origin.name) {
        let message = format!("{} has a placeholder that was never filled in", data.origin);
        return Err(Refusal::new("unrendered-placeholder", &data.origin.at(), message, ORDER));
    }
    data.children().try_for_each(refuse_placeholders)
}
