//! From a Magnum cluster template, with its cluster and node groups.

mod cluster;
mod documents;
mod groups;
mod leftovers;
mod options;

use std::path::{Path, PathBuf};

use documents::Sort;

use crate::data::Data;
use crate::draft::Draft;
use crate::input::start_of;
use crate::{Given, Imported, Refusal, Result};

pub fn import(template: &Path, cluster: Option<&Path>, node_groups: &[PathBuf], given: &Given) -> Result<Imported> {
    let mut draft = Draft::new("Magnum", start_of(template));
    let templates = documents::read(&mut draft, template, Sort::Template)?;
    let cluster = cluster
        .map(|path| documents::only(documents::read(&mut draft, path, Sort::Cluster)?, None, Sort::Cluster))
        .transpose()?;
    let wanted = cluster.as_ref().and_then(|cluster| cluster.get("cluster_template_id"));
    let template = documents::only(templates, wanted, Sort::Template)?;
    let node_groups = node_groups
        .iter()
        .map(|path| documents::read(&mut draft, path, Sort::NodeGroup))
        .collect::<Result<Vec<_>>>()?
        .concat();
    if let Some(engine) = template.get("coe").filter(|it| it.text().as_deref() != Some("kubernetes")) {
        return Err(Refusal::malformed(
            &engine.origin.at(),
            "this template is not for Kubernetes",
            "import one whose `coe` is `kubernetes`",
        ));
    }
    belongs(&mut draft, wanted, &template);
    node_groups
        .iter()
        .for_each(|it| cluster.iter().for_each(|cluster| belongs(&mut draft, it.get("cluster_id"), cluster)));

    let whole = Layers::default().under(&template);
    let whole = cluster.iter().fold(whole, Layers::under);
    cluster::translate(&mut draft, given, &whole, cluster.as_ref());
    groups::translate(&mut draft, &whole, cluster.as_ref(), &node_groups);

    let objects: Vec<&Data> = [&template].into_iter().chain(&cluster).chain(&node_groups).collect();
    let mut inputs = Vec::new();
    for (key, value) in objects.iter().flat_map(|object| object.entries()) {
        let parts = if key == "labels" && value.is_map() { value.children().collect() } else { vec![value] };
        inputs.extend(parts.into_iter().cloned());
    }
    Ok(draft.finish(given, &inputs, |data| leftovers::fate(data, &whole, &objects)))
}

fn belongs(draft: &mut Draft, reference: Option<&Data>, parent: &Data) {
    let ids: Vec<_> = ["uuid", "name"].iter().filter_map(|key| parent.get(key)).collect();
    if let Some(reference) =
        reference.filter(|it| parent.get("uuid").is_some() && ids.iter().all(|id| id.kind != it.kind))
    {
        let message = format!("{} is not the `uuid` in {}", reference.origin, parent.origin.file);
        draft.warn("mismatch", &reference.origin, message, "check that the files are of one cluster");
    }
}

/// A template, the cluster that is laid over it and perhaps a node group, the strongest first.
#[derive(Clone, Default)]
struct Layers<'a> {
    objects: Vec<&'a Data>,
    /// Those whose labels count.
    labelled: Vec<&'a Data>,
}

impl<'a> Layers<'a> {
    /// An object's labels replace the earlier ones, unless it asks to merge them.
    fn under(mut self, object: &'a Data) -> Self {
        if let Some(labels) = object.get("labels") {
            if object.get("merge_labels").and_then(Data::is_on) != Some(true) {
                self.labelled.clear();
            }
            self.labelled.insert(0, labels);
        }
        self.objects.insert(0, object);
        self
    }

    fn field(&self, draft: &mut Draft, keys: &[&str]) -> Option<&'a Data> {
        strongest(draft, self.objects.iter().flat_map(|object| keys.iter().filter_map(|key| object.get(key))))
    }

    fn label(&self, draft: &mut Draft, key: &str) -> Option<&'a Data> {
        let winner = self.labelled.iter().find_map(|labels| labels.get(key))?;
        let all = self.objects.iter().filter_map(|object| object.get("labels")?.get(key));
        strongest(draft, all.skip_while(|label| label.origin != winner.origin))
    }
}

/// Magnum copies values down, so of equal ones the first that was written stands for all.
fn strongest<'a>(draft: &mut Draft, mut values: impl Iterator<Item = &'a Data>) -> Option<&'a Data> {
    let mut winner = values.next()?;
    let kind = &winner.kind;
    for weaker in values.take_while(|weaker| weaker.kind == *kind) {
        draft.note(leftovers::REPEATED, &winner.origin);
        winner = weaker;
    }
    Some(winner)
}
