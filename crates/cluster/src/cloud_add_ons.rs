//! The objects that a control-plane bundle lists: the cloud's controller and its volume driver.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Client, ResourceExt};
use kubeplumb_protocol::cloud::{CONFIG_KEY, CONTROLLER};
use kubeplumb_protocol::paths::{ADD_ONS, CLOUD_CONFIG};
use kubeplumb_protocol::{Bundle, Release, plain};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::health::time_at_the_api;
use crate::names::CONTROL_PLANE;
use crate::objects::{put, typed};
use crate::{ReleaseHistory, store};

/// The ConfigMap that says what was last applied.
const RECEIPT: &str = "add-ons";
const KEY: &str = "receipt.json";

#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    release: u64,
    /// Only what names each.
    objects: Vec<Value>,
}

impl Receipt {
    async fn read(client: &Client) -> Result<Self> {
        let map = store::config_maps(client).get_opt(RECEIPT).await?;
        Ok(map.and_then(|map| serde_json::from_str(store::entry(&map, KEY)?).ok()).unwrap_or_default())
    }
}

/// Once for each release, so that a hand edit stays until someone has agreed to lose it.
pub(crate) async fn follow(client: &Client, release: &Release) -> Result<()> {
    let before = Receipt::read(client).await?;
    let Some(reference) = release.groups.get(CONTROL_PLANE).filter(|_| before.release != release.sequence) else {
        return Ok(());
    };
    let bundle = store::bundle(client, reference).await??;
    let secrets = store::secrets(client, &bundle).await?;
    let config = bundle.files.get(CLOUD_CONFIG).and_then(|file| secrets.bytes(&file.content));
    let config = ByteString(config.context("the cloud config is missing, or was altered after it was signed")?.into());

    let mut receipt = Receipt { release: release.sequence, objects: Vec::new() };
    for mut object in objects(&bundle)? {
        let metadata = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
        receipt.objects.push(json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata}));
        if object["kind"] == "Secret" {
            object["data"] = json!({CONFIG_KEY: config});
        }
        put(client, &object).await?;
    }
    for gone in before.objects.iter().filter(|object| !receipt.objects.contains(object)) {
        let (api, object) = typed(client, gone)?;
        api.delete_opt(&object.name_any(), &DeleteParams::default()).await?;
    }
    let (api, map) =
        (store::config_maps(client), store::config_map(RECEIPT, [(KEY, serde_json::to_string(&receipt)?)]));
    store::made(api.create(&PostParams::default(), &map).await)?;
    api.replace(RECEIPT, &PostParams::default(), &map).await?;
    Ok(())
}

/// The objects that someone has deleted, or in which they have changed what kubeplumb set.
pub async fn edits(client: &Client, history: &ReleaseHistory) -> Result<Vec<String>> {
    let applied =
        history.release(Receipt::read(client).await?.release).filter(|it| it.sequence == history.rollout.last_good);
    let bundle =
        applied.and_then(|release| history.bundle(release.groups.get(CONTROL_PLANE)?).ok()).unwrap_or_default();
    let mut edited = Vec::new();
    for listed in objects(&bundle)? {
        let (api, object) = typed(client, &listed)?;
        let (name, mut trial) = (object.name_any(), PatchParams::apply("kubeplumb").force());
        trial.dry_run = true;
        let is_edited = match api.get_opt(&name).await? {
            // A Secret is immutable.
            Some(_) if listed["kind"] == "Secret" => false,
            Some(present) => settings(api.patch(&name, &trial, &Patch::Apply(&object)).await?) != settings(present),
            None => true,
        };
        edited.extend(is_edited.then(|| format!("{} {name}", plain(&listed["kind"]))));
    }
    Ok(edited)
}

/// How an object stands whose work no node's agent can see.
pub struct AddOnStatus {
    pub object: String,
    pub wanted: &'static str,
    pub found: &'static str,
}

pub async fn statuses(client: &Client, bundle: &Bundle) -> Result<Vec<AddOnStatus>> {
    let name = json!({"name": CONTROLLER, "namespace": "kube-system"});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": name});
    let (mut statuses, now) = (Vec::new(), time_at_the_api(client).await?);
    for listed in objects(bundle)?.into_iter().chain([lease]) {
        let (wanted, otherwise, holds): (_, _, &dyn Fn(&Value) -> bool) = match listed["kind"].as_str() {
            Some("Lease") => ("held", "not held", &|lease| is_held(lease, now)),
            Some("Deployment") => ("available", "not available", &is_rolled_out),
            Some("StorageClass") => ("the default", "not the default", &is_default),
            _ => continue,
        };
        let (api, object) = typed(client, &listed)?;
        let present = api.get_opt(&object.name_any()).await?.map(serde_json::to_value).transpose()?;
        let found = present.map_or("missing", |present| if holds(&present) { wanted } else { otherwise });
        statuses.push(AddOnStatus {
            object: format!("{}/{}", plain(&listed["kind"]), object.name_any()),
            wanted,
            found,
        });
    }
    Ok(statuses)
}

/// A leader renews it every few seconds.
fn is_held(lease: &Value, now: Timestamp) -> bool {
    let renewed = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    renewed.is_some_and(|renewed| now.duration_since(renewed).as_secs() < 60)
}

fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && status["updatedReplicas"] == status["replicas"]
        && status["availableReplicas"].as_u64() > Some(0)
}

fn is_default(class: &Value) -> bool {
    class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"
}

fn settings(mut object: DynamicObject) -> Value {
    object.data["status"].take();
    object.data
}

fn objects(bundle: &Bundle) -> Result<Vec<Value>> {
    Ok(serde_json::from_str(bundle.text(ADD_ONS).unwrap_or("[]"))?)
}
