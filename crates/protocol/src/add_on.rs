//! An add-on's objects. They are stored as a bundle, and so are signed, kept and pruned as a group's files are.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Bundle, Content, File, Secrets, plain};

const OBJECTS: &str = "objects.json.gz";

/// In a Secret whose data is not at hand, in place of that: a salted digest.
pub const WITHHELD: &str = "withheld";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddOn {
    /// For the objects that name none.
    pub namespace: String,
    /// A salted digest of all that a chart was rendered from.
    pub inputs: Option<String>,
    pub objects: Vec<Value>,
}

impl AddOn {
    /// The bundle names each Secret, and holds nothing else of it.
    pub fn pack(mut self, name: &str, salt: &str) -> Result<(Bundle, Secrets)> {
        let (group, mut files, mut secrets) = (format!("add-on.{name}"), BTreeMap::new(), Secrets::default());
        let file = |content| File { content, mode: 0, readers: [].into() };
        for object in self.objects.iter_mut().filter(|object| is_secret(object)) {
            let content = secrets.add(salt, &group, &title(object), object.to_string().as_bytes());
            let metadata = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
            *object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, WITHHELD: content});
            files.insert(title(object), file(content));
        }
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&serde_json::to_vec(&self)?)?;
        files.insert(OBJECTS.into(), file(Content::Binary(packed.finish()?)));
        Ok((Bundle { group, files, ..Bundle::default() }, secrets))
    }

    /// A Secret that `secrets` lacks stays withheld.
    pub fn unpack(bundle: &Bundle, secrets: &Secrets) -> Result<Self> {
        let bytes = |path: &str| secrets.bytes(&bundle.files.get(path)?.content);
        let text = std::io::read_to_string(GzDecoder::new(bytes(OBJECTS).context("the bundle is no add-on's")?))?;
        let mut add_on: Self = serde_json::from_str(&text)?;
        for object in add_on.objects.iter_mut().filter(|object| is_secret(object)) {
            if let Some(whole) = bytes(&title(object)) {
                *object = serde_json::from_slice(whole)?;
            }
        }
        Ok(add_on)
    }

    /// Whether it installs a pod network, as far as its objects show.
    pub fn brings_network(&self) -> bool {
        self.objects.iter().any(|it| it["kind"] == "DaemonSet" && it.to_string().contains("\"/etc/cni/net.d\""))
    }
}

pub fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// As `Kind name`, or `Kind namespace/name`.
pub fn title(object: &Value) -> String {
    let namespace = object["metadata"]["namespace"].as_str().map(|name| format!("{name}/")).unwrap_or_default();
    format!("{} {namespace}{}", plain(&object["kind"]), plain(&object["metadata"]["name"]))
}

#[test]
fn a_secret_travels_beside_the_bundle() {
    let metadata = json!({"name": "a", "annotations": {"copy": "hunter2"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "hunter2"}});
    let add_on = AddOn { objects: vec![json!({"kind": "ConfigMap"}), secret], ..AddOn::default() };
    let (bundle, secrets) = add_on.clone().pack("app", "salt").unwrap();
    assert_eq!(AddOn::unpack(&bundle, &secrets).unwrap(), add_on);
    let public = format!("{:?} {bundle:?}", AddOn::unpack(&bundle, &Secrets::default()).unwrap());
    assert!(public.contains(WITHHELD) && !public.contains("hunter2"));
}
