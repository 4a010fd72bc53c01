//! Writes images as an OCI archive. Layers are not compressed, as they never leave this host.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kubeplumb_protocol::sha256;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

const MEDIA_TYPE: &str = "application/vnd.oci.image";

pub enum Content {
    CopyOf(PathBuf),
    LinkTo(&'static str),
}

/// By absolute path in the image.
pub type Files = BTreeMap<String, Content>;

/// The descriptor of a blob that is in the archive.
pub struct Layer(Value);

pub struct Archive {
    tar: Builder<fs_err::File>,
    manifests: Vec<Value>,
}

impl Archive {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { tar: Builder::new(fs_err::File::create(path)?), manifests: Vec::new() })
    }

    pub fn layer(&mut self, files: Files) -> Result<Layer> {
        let mut layer = Builder::new(Vec::new());
        layer.append_data(&mut header(EntryType::Directory, 0o1777, 0), "tmp", io::empty())?;
        let parents = files.keys().flat_map(|path| Path::new(&path[1..]).ancestors().skip(1));
        for parent in parents.filter(|parent| parent.file_name().is_some()).collect::<BTreeSet<_>>() {
            layer.append_data(&mut header(EntryType::Directory, 0o755, 0), parent, io::empty())?;
        }
        for (path, content) in &files {
            match content {
                Content::CopyOf(source) => append(&mut layer, &path[1..], &fs_err::read(source)?)?,
                Content::LinkTo(target) => {
                    layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), &path[1..], target)?;
                }
            }
        }
        self.blob("layer.v1.tar", &layer.into_inner()?).map(Layer)
    }

    /// `process` holds the image's `Entrypoint` or `Cmd`, if it has one.
    pub fn image(&mut self, reference: &str, layers: &[&Layer], mut process: Value) -> Result<()> {
        let layers: Vec<&Value> = layers.iter().map(|layer| &layer.0).collect();
        let digests: Vec<&Value> = layers.iter().map(|layer| &layer["digest"]).collect();
        process["Env"] = json!(["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"]);
        let rootfs = json!({"type": "layers", "diff_ids": digests});
        let config = json!({"architecture": "amd64", "os": "linux", "config": process, "rootfs": rootfs});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA_TYPE}.manifest.v1+json"),
            "config": self.blob("config.v1+json", config.to_string().as_bytes())?,
            "layers": layers,
        });
        let mut descriptor = self.blob("manifest.v1+json", manifest.to_string().as_bytes())?;
        descriptor["annotations"] = json!({"io.containerd.image.name": reference});
        self.manifests.push(descriptor);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let index = json!({"schemaVersion": 2, "manifests": self.manifests});
        append(&mut self.tar, "oci-layout", br#"{"imageLayoutVersion": "1.0.0"}"#)?;
        append(&mut self.tar, "index.json", index.to_string().as_bytes())?;
        Ok(self.tar.finish()?)
    }

    fn blob(&mut self, kind: &str, bytes: &[u8]) -> Result<Value> {
        let digest = sha256(bytes);
        append(&mut self.tar, &format!("blobs/sha256/{digest}"), bytes)?;
        Ok(
            json!({"mediaType": format!("{MEDIA_TYPE}.{kind}"), "digest": format!("sha256:{digest}"), "size": bytes.len()}),
        )
    }
}

fn append(tar: &mut Builder<impl io::Write>, path: &str, bytes: &[u8]) -> io::Result<()> {
    tar.append_data(&mut header(EntryType::Regular, 0o755, bytes.len()), path, bytes)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}
