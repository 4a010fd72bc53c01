//! An add-on's objects in the API.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::add_on::{AddOn, is_secret, title};
use kubeplumb_protocol::compare::{equivalent, is_zero};
use kubeplumb_protocol::plain;
use serde_json::Value;

/// Its value is the add-on's name.
pub const LABEL: &str = "kubeplumb.io/add-on";
/// Marks an object that was there before its add-on. kubeplumb never deletes it.
pub const TAKEN_OVER: &str = "kubeplumb.io/taken-over";
pub const AT_ONCE: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Id {
    pub fn of(object: &Value, namespace: &str) -> Self {
        let group = plain(&object["apiVersion"]).rsplit_once('/').map(|(group, _)| group.into()).unwrap_or_default();
        Self {
            group,
            kind: plain(&object["kind"]),
            namespace: namespace.into(),
            name: plain(&object["metadata"]["name"]),
        }
    }
}

/// One whose kind the API serves.
pub struct Object {
    pub id: Id,
    /// With its label, and a namespace only if its kind has them.
    pub body: Value,
    pub api: Api<DynamicObject>,
    resource: ApiResource,
}

/// What the API serves of some versions, by version and kind, with whether it is namespaced.
pub struct Kinds(Client, BTreeMap<(String, String), (ApiResource, bool)>);

impl Kinds {
    pub async fn of(client: &Client, add_ons: impl Iterator<Item = &AddOn>) -> Result<Self> {
        let versions = BTreeSet::from_iter(add_ons.flat_map(|it| &it.objects).map(|it| plain(&it["apiVersion"])));
        let mut kinds = BTreeMap::new();
        for api_version in versions {
            let (listed, (group, version)) = match api_version.split_once('/') {
                Some(parts) => (client.list_api_group_resources(&api_version).await, parts),
                None => (client.list_core_api_resources(&api_version).await, ("", &*api_version)),
            };
            let resources = match listed {
                // The second is for an aggregated API whose server is down.
                Err(kube::Error::Api(status)) if [404, 503].contains(&status.code) => continue,
                listed => listed?.resources,
            };
            for it in resources.into_iter().filter(|it| !it.name.contains('/')) {
                let resource =
                    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, &it.kind), &it.name);
                kinds.insert((api_version.clone(), it.kind), (resource, it.namespaced));
            }
        }
        Ok(Self(client.clone(), kinds))
    }

    /// In the add-on's order.
    pub fn resolve(&self, name: &str, add_on: &AddOn) -> Vec<Option<Object>> {
        let resolve = |written: &Value| {
            let (resource, is_namespaced) =
                self.1.get(&(plain(&written["apiVersion"]), plain(&written["kind"])))?.clone();
            let namespace = written["metadata"]["namespace"].as_str().unwrap_or(&add_on.namespace);
            let (mut body, namespace) = (written.clone(), is_namespaced.then_some(namespace));
            body["metadata"]["namespace"] = namespace.into();
            body["metadata"]["labels"][LABEL] = name.into();
            let api = match namespace {
                Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, &resource),
                None => Api::all_with(self.0.clone(), &resource),
            };
            Some(Object { id: Id::of(&body, namespace.unwrap_or_default()), body, api, resource })
        };
        add_on.objects.iter().map(resolve).collect()
    }
}

/// Every object of these objects' kinds that is some add-on's.
pub async fn list<'a>(client: &Client, objects: impl Iterator<Item = &'a Object>) -> Result<BTreeMap<Id, Value>> {
    let kinds = BTreeMap::from_iter(objects.map(|it| ((&it.resource.api_version, &it.resource.kind), &it.resource)));
    let list = async |resource: &ApiResource| {
        let listed =
            Api::<DynamicObject>::all_with(client.clone(), resource).list(&ListParams::default().labels(LABEL)).await?;
        let entry = |mut object: DynamicObject| {
            object.metadata.managed_fields = None;
            let (namespace, mut value) = (object.namespace().unwrap_or_default(), serde_json::to_value(object)?);
            (value["apiVersion"], value["kind"]) =
                (resource.api_version.as_str().into(), resource.kind.as_str().into());
            anyhow::Ok((Id::of(&value, &namespace), value))
        };
        listed.into_iter().map(entry).collect::<Result<Vec<_>>>()
    };
    Ok(stream::iter(kinds.into_values()).map(list).buffer_unordered(AT_ONCE).try_concat().await?.into_iter().collect())
}

impl Object {
    pub fn name(&self) -> &str {
        &self.id.name
    }

    pub async fn put(&self, is_taken_over: bool, dry_run: bool) -> kube::Result<DynamicObject> {
        let (mut body, terms) = (self.body.clone(), PatchParams::apply("kubeplumb").force().validation_strict());
        if is_taken_over {
            body["metadata"]["annotations"][TAKEN_OVER] = "true".into();
        }
        self.api.patch(self.name(), &PatchParams { dry_run, ..terms }, &Patch::Apply(&body)).await
    }

    /// What the API said, if it will never take the object as it is. Its words for a Secret could quote the data.
    pub fn refusal(&self, error: &kube::Error) -> Option<String> {
        let kube::Error::Api(status) = error else { return None };
        let is_lasting = [400, 413, 422].contains(&status.code) || status.message.contains("typed patch object");
        let cause = if is_secret(&self.body) { "see its fields and their types" } else { &status.message };
        is_lasting.then(|| format!("the API refuses {}: {cause}", title(&self.body)))
    }

    /// Each field that `live` has another value for, after the object's title.
    pub fn differences(&self, live: &Value) -> Vec<String> {
        let mut paths = Vec::new();
        compare(&self.body, live, "", &mut paths);
        paths.iter().map(|path| format!("{} at {path}", title(&self.body))).collect()
    }
}

fn compare(wanted: &Value, live: &Value, path: &str, found: &mut Vec<String>) {
    let covers = |wanted: &Value, live: &Value| {
        let mut found = Vec::new();
        compare(wanted, live, "", &mut found);
        found.is_empty()
    };
    let holds = match (wanted, live) {
        (Value::Object(fields), _) => {
            return fields.iter().for_each(|(key, it)| compare(it, &live[key], &format!("{path}.{key}"), found));
        }
        (_, Value::Null) => is_zero(wanted),
        // A controller fills these in, as it does a webhook's CA or an aggregated role's rules.
        (Value::Null | Value::String(_) | Value::Array(_), _) if is_zero(wanted) => true,
        (Value::Array(items), Value::Array(others)) if items[0].is_object() => {
            items.iter().all(|item| others.iter().any(|other| covers(item, other)))
        }
        // The API stores the quantity 1 as text.
        (Value::Number(number), Value::String(_)) => equivalent(&number.to_string().into(), live),
        _ => equivalent(wanted, live),
    };
    found.extend((!holds).then(|| path.to_owned()));
}

#[test]
fn what_the_api_fills_in_or_respells_is_no_edit() {
    use serde_json::json;

    let wanted = json!({"ca": "", "on": false, "args": ["a"], "items": [{"cpu": 1, "memory": "1024Mi"}]});
    let stored = json!({"ca": "x", "more": 1, "args": ["a"], "items": [{"added": 1}, {"cpu": "1", "memory": "1Gi"}]});
    for (key, value) in
        [("more", json!(2)), ("on", json!(true)), ("args", json!(["a", "b"])), ("items", json!([{"cpu": "2"}]))]
    {
        let (mut live, mut found) = (stored.clone(), Vec::new());
        live[key] = value;
        compare(&wanted, &live, "", &mut found);
        assert_eq!(found, Vec::from_iter((key != "more").then(|| format!(".{key}"))));
    }
}
