//! The spec's manifests and charts: from files to bundles, and what has become of their objects in the API.

mod chart;
pub mod cloud;
mod drawn;
pub mod live;
mod manifests;
pub mod readiness;
pub mod survey;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kubeplumb_cluster::{ReleaseHistory, store};
use kubeplumb_infra::in_parallel;
use kubeplumb_plan::InvalidSpec;
use kubeplumb_protocol::add_on::{AddOn, title};
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Bundle, BundleRef, Secrets};
use kubeplumb_render::Rendered;
use kubeplumb_spec::{AddOnSource, Spec};
use kubeplumb_syntax::{Diagnostic, Location, Sourced};
use serde_json::Value;

use crate::api::Api;

/// A chart whose inputs have not changed keeps the objects that it has in `cluster`, since many draw keys at random.
pub fn render(
    spec: &Spec,
    version: &str,
    salt: &str,
    cluster: Option<(&Api, &ReleaseHistory)>,
) -> Result<BTreeMap<String, Rendered>> {
    let load = |(name, wanted): (&String, &kubeplumb_spec::AddOn)| {
        let (objects, inputs) = match &wanted.source {
            AddOnSource::Manifests(paths) => (manifests::read(paths)?, None),
            AddOnSource::Chart(chart) => {
                let inputs = Some(chart::digest(chart, wanted, version, salt)?);
                let (ready, newest) = earlier_versions(name, cluster.filter(|_| !salt.is_empty()))?;
                let objects = match [&ready, &newest].into_iter().flatten().find(|it| it.inputs == inputs) {
                    Some(same) => same.objects.clone(),
                    None => {
                        // A version that failed may have left data behind its own Secrets.
                        let earlier =
                            Vec::from_iter([&ready, &newest].into_iter().flatten().flat_map(|it| &it.objects));
                        drawn::render_after(&earlier, || chart::render(name, chart, wanted, version), &wanted.at)?
                    }
                };
                (objects.into_iter().map(|value| Sourced { value, at: wanted.at.clone() }).collect(), inputs)
            }
        };
        anyhow::Ok((objects, inputs))
    };
    let loaded = in_parallel(spec.add_ons.iter().collect(), load).into_iter().collect::<Result<Vec<_>>>()?;
    check_duplicates(spec.add_ons.values().zip(&loaded).map(|(wanted, (objects, _))| (&*wanted.namespace, objects)))?;
    let mut add_ons = BTreeMap::new();
    for ((name, wanted), (objects, inputs)) in spec.add_ons.iter().zip(loaded) {
        let objects = objects.into_iter().map(|object| object.value).collect();
        let (bundle, secrets) = AddOn { namespace: wanted.namespace.clone(), inputs, objects }.pack(name, salt)?;
        if bundle.encode().len().max(secrets.0.values().map(|it| it.0.len()).sum()) > Bundle::MAX_BYTES {
            let message = format!("the add-on `{name}` is past the limit of 1 MiB, even when compressed");
            Err(refusal(&wanted.at, message, "split it into several"))?;
        }
        add_ons.insert(name.clone(), Rendered { bundle, secrets });
    }
    Ok(add_ons)
}

/// The one that last became ready, and the one that was last published.
fn earlier_versions(name: &str, cluster: Option<(&Api, &ReleaseHistory)>) -> Result<(Option<AddOn>, Option<AddOn>)> {
    let Some((api, history)) = cluster else { return Ok((None, None)) };
    let (ready, newest) =
        (history.ready_add_on(name), history.releases.iter().find_map(|it| it.release.add_ons.get(name)));
    let open = |reference: Option<&BundleRef>| match reference {
        Some(reference) => find_stored(api, history, reference)?.as_ref().map(survey::unpack).transpose(),
        None => Ok(None),
    };
    Ok((open(ready)?, open(newest.filter(|it| Some(*it) != ready))?))
}

/// Needs neither helm nor the network.
pub fn check_manifests(spec: &Spec) -> Result<(), InvalidSpec> {
    let read = spec.add_ons.values().filter_map(|wanted| match &wanted.source {
        AddOnSource::Manifests(paths) => Some(manifests::read(paths).map(|objects| (&*wanted.namespace, objects))),
        AddOnSource::Chart(_) => None,
    });
    check_duplicates(read.collect::<Result<Vec<_>, _>>()?.iter().map(|(namespace, objects)| (*namespace, objects)))
}

/// With its Secrets.
pub fn stored(api: &Api, history: &ReleaseHistory, reference: &BundleRef) -> Result<Rendered> {
    find_stored(api, history, reference)?
        .with_context(|| format!("the ConfigMap or the Secret {} is gone", reference.name()))
}

fn find_stored(api: &Api, history: &ReleaseHistory, reference: &BundleRef) -> Result<Option<Rendered>> {
    let Ok(bundle) = history.bundle(reference) else { return Ok(None) };
    let secrets: Secrets = api.call(async |client| store::secrets(client, &bundle).await)?;
    let is_whole = bundle.files.values().all(|file| secrets.bytes(&file.content).is_some());
    Ok(is_whole.then_some(Rendered { bundle, secrets }))
}

/// Where the spec has that add-on's object.
fn location(spec: &Spec, name: &str, index: usize) -> Location {
    let Some(wanted) = spec.add_ons.get(name) else {
        // It is kubeplumb's own, and has the name of its setting.
        return spec.declared.get(name).unwrap_or(&spec.declared["name"]).clone();
    };
    let AddOnSource::Manifests(paths) = &wanted.source else { return wanted.at.clone() };
    manifests::read(paths).ok().and_then(|objects| Some(objects.get(index)?.at.clone())).unwrap_or(wanted.at.clone())
}

fn check_duplicates<'a>(add_ons: impl Iterator<Item = (&'a str, &'a Vec<Sourced<Value>>)>) -> Result<(), InvalidSpec> {
    let mut seen = BTreeMap::new();
    for (default, Sourced { value, at }) in
        add_ons.flat_map(|(namespace, objects)| objects.iter().map(move |it| (namespace, it)))
    {
        let namespace = value["metadata"]["namespace"].as_str().unwrap_or(default);
        if let Some(first) = seen.insert(live::Id::of(value, namespace), at) {
            return Err(refusal(at, format!("{} is also at {first}", title(value)), "keep one of the two"));
        }
    }
    Ok(())
}

fn refusal(at: &Location, message: String, help: &str) -> InvalidSpec {
    InvalidSpec(vec![Diagnostic::error("add-on", at.clone(), message, help)])
}
