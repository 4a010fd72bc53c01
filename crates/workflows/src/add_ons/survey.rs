//! Holds the add-ons against the API, and changes nothing.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Client, ResourceExt};
use kubeplumb_plan::{Desired, InvalidSpec, Snapshot};
use kubeplumb_protocol::add_on::is_secret;
use kubeplumb_protocol::add_on::{AddOn, title};
use kubeplumb_protocol::plain;
use kubeplumb_render::Rendered;
use kubeplumb_spec::Spec;
use serde_json::Value;

use super::find_stored;
use super::live::{self, AT_ONCE, Kinds, LABEL, Object};
use super::{location, readiness, refusal, stored};
use crate::api::Api;

/// How the version that last became ready stands now.
#[derive(Default)]
pub struct Standing {
    pub objects: usize,
    pub edits: Vec<String>,
    pub unready: Vec<String>,
}

pub fn unpack(rendered: &Rendered) -> Result<AddOn> {
    AddOn::unpack(&rendered.bundle, &rendered.secrets)
}

/// Of each desired add-on that has been ready, and is not in the middle of a change.
pub fn standings(
    api: &Api,
    desired: &Desired,
    Snapshot { nodes, history }: &Snapshot,
) -> Result<BTreeMap<String, Standing>> {
    let mut applied = BTreeMap::new();
    for (name, wanted) in desired.add_ons.iter().filter(|_| !desired.lacks_secrets) {
        let Some(ready) = history.ready_add_on(name).filter(|_| !history.add_ons.applied[name].is_changing) else {
            continue;
        };
        let version = if *ready == wanted.bundle.reference() {
            unpack(wanted)
        } else {
            stored(api, history, ready).and_then(|it| unpack(&it))
        };
        applied.extend(version.ok().map(|version| (name, version)));
    }
    if applied.is_empty() {
        return Ok(BTreeMap::new());
    }
    api.retry(async |client| {
        let down = &readiness::Stranded::read(client, nodes).await?;
        let kinds = Kinds::of(client, applied.values()).await?;
        let resolved = BTreeMap::from_iter(applied.iter().map(|(name, add_on)| (*name, kinds.resolve(name, add_on))));
        let live = live::list(client, resolved.values().flatten().flatten()).await?;
        let standing = |(name, objects): (&&String, &Vec<Option<Object>>)| {
            let mut standing = Standing { objects: objects.len(), ..Standing::default() };
            for (written, object) in applied[*name].objects.iter().zip(objects) {
                let Some((object, live)) = object.as_ref().and_then(|object| Some((object, live.get(&object.id)?)))
                else {
                    let ends_by_itself = !written["spec"]["ttlSecondsAfterFinished"].is_null();
                    standing.edits.extend((!ends_by_itself).then(|| format!("{} was deleted", title(written))));
                    continue;
                };
                let edits = object
                    .differences(live)
                    .into_iter()
                    .filter(|it| !history.add_ons.applied[*name].altered.contains(it));
                standing.edits.extend(edits.map(|field| format!("{field} was edited")));
                standing
                    .unready
                    .extend((readiness::shortfall(live, down) > 0).then(|| format!("{} is not ready", title(live))));
            }
            ((*name).clone(), standing)
        };
        anyhow::Ok(resolved.iter().map(standing).collect())
    })
}

/// What applying each add-on would replace that a person has edited or made. Fails for an object that the API refuses.
pub fn edits(
    api: &Api,
    spec: Option<&Spec>,
    desired: &Desired,
    snapshot: &Snapshot,
) -> Result<BTreeMap<String, Vec<String>>> {
    let mut edits =
        BTreeMap::from_iter(standings(api, desired, snapshot)?.into_iter().map(|(name, it)| (name, it.edits)));
    let is_new =
        |(name, it): &(&String, &Rendered)| snapshot.history.ready_add_on(name) != Some(&it.bundle.reference());
    let changed = desired.add_ons.iter().filter(|_| !desired.lacks_secrets).filter(is_new);
    let changed: BTreeMap<_, _> = changed.map(|(name, it)| Ok((name, unpack(it)?))).collect::<Result<_>>()?;
    if let Some(spec) = spec.filter(|_| !changed.is_empty()) {
        check_shared(api, spec, desired)?;
    }
    for (name, add_on) in &changed {
        let ready =
            snapshot.history.ready_add_on(name).map(|it| find_stored(api, &snapshot.history, it)).transpose()?;
        let may_redraw = add_on.inputs.is_some() && ready.flatten().is_none();
        let tried = api.retry(async |client| try_out(client, name, add_on, may_redraw).await)?;
        for (index, (written, tried)) in add_on.objects.iter().zip(tried).enumerate() {
            let cause = match tried {
                Tried::Fine => continue,
                Tried::Replaces(why) => {
                    edits.entry((*name).clone()).or_default().push(format!("{} {why}", title(written)));
                    continue;
                }
                Tried::Unknown if changed.values().flat_map(|it| &it.objects).any(|it| may_define(it, written)) => {
                    continue;
                }
                Tried::Unknown => {
                    format!("the API has no kind {} in {}", plain(&written["kind"]), plain(&written["apiVersion"]))
                }
                Tried::Refused(cause) => cause,
            };
            let Some(spec) = spec else { anyhow::bail!(cause) };
            Err::<(), InvalidSpec>(refusal(
                &location(spec, name, index),
                cause,
                "correct the object; to change a field that is immutable, rename it",
            ))?;
        }
    }
    Ok(edits)
}

/// Only the API can tell that two add-ons with namespaces of their own have the same object outside any.
fn check_shared(api: &Api, spec: &Spec, desired: &Desired) -> Result<()> {
    let all: BTreeMap<_, _> =
        desired.add_ons.iter().map(|(name, it)| Ok((name, unpack(it)?))).collect::<Result<_>>()?;
    let (kinds, mut owners) = (api.retry(async |client| Kinds::of(client, all.values()).await)?, BTreeMap::new());
    for (name, add_on) in &all {
        for (index, object) in kinds.resolve(name, add_on).into_iter().enumerate() {
            if let Some(other) = object.and_then(|object| owners.insert(object.id, name)) {
                let message = format!("{} is also in the add-on `{other}`", title(&add_on.objects[index]));
                Err(refusal(&location(spec, name, index), message, "keep one of the two"))?;
            }
        }
    }
    Ok(())
}

enum Tried {
    Fine,
    Replaces(&'static str),
    Unknown,
    Refused(String),
}

async fn try_out(client: &Client, name: &str, add_on: &AddOn, may_redraw: bool) -> Result<Vec<Tried>> {
    let try_out = async |object: Option<Object>| {
        let Some(object) = object else { return Ok(Tried::Unknown) };
        if let Some(cause) = object.put(false, true).await.err().and_then(|error| object.refusal(&error)) {
            return Ok(Tried::Refused(cause));
        }
        anyhow::Ok(match object.api.get_opt(object.name()).await? {
            Some(live) if let Some(editors) = super::cloud::editors(name, &live) => match editors.is_empty() {
                true => Tried::Fine,
                false => Tried::Replaces("was edited"),
            },
            Some(live) if !live.labels().contains_key(LABEL) && object.body["kind"] != "Namespace" => {
                Tried::Replaces("is not from kubeplumb")
            }
            Some(live) if may_redraw && is_secret(&object.body) && live.data["data"] != object.body["data"] => {
                Tried::Replaces("is drawn anew, since kubeplumb's copy of it is lost")
            }
            _ => Tried::Fine,
        })
    };
    let objects = Kinds::of(client, [add_on].into_iter()).await?.resolve(name, add_on);
    stream::iter(objects).map(try_out).buffered(AT_ONCE).try_collect().await
}

/// An operator may install its definitions itself, once it runs, but none in Kubernetes' own groups.
fn may_define(definer: &Value, object: &Value) -> bool {
    let group = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).unwrap_or_default().0;
    match definer["kind"].as_str() {
        Some("CustomResourceDefinition" | "APIService") => definer["spec"]["group"] == group,
        Some("Deployment") => group.contains('.') && !group.ends_with(".k8s.io"),
        _ => false,
    }
}
