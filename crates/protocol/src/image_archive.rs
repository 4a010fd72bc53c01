//! Reads the names of the images in an OCI or `docker save` archive.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;

const MAX_INDEX_BYTES: u64 = 16 << 20;
const HOW_TO_SAVE: &str = "make it with `docker save NAME:TAG` or `ctr images export`, plain or gzipped";

/// The images' names, as containerd lists them once the archive is loaded.
pub fn archive_images(path: &Path) -> Result<Vec<String>> {
    let names: BTreeSet<String> = imported_names(path)?.iter().map(|name| qualified(name)).collect();
    Ok(names.into_iter().collect())
}

/// The names that `ctr images import` gives, which it does not always qualify.
pub fn imported_names(path: &Path) -> Result<Vec<String>> {
    let mut file = BufReader::new(fs_err::File::open(path)?);
    let indexes = if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        read_indexes(tar::Archive::new(MultiGzDecoder::new(file)).entries()?, u64::MAX)
    } else {
        read_indexes(tar::Archive::new(file).entries_with_seek()?, fs_err::metadata(path)?.len())
    };
    indexes
        .and_then(|indexes| names(&indexes))
        .with_context(|| format!("cannot use {} ({HOW_TO_SAVE})", path.display()))
}

/// `length` is needed where entries are passed over by seeking, which does not stop at the file's end.
fn read_indexes(entries: tar::Entries<impl Read>, length: u64) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut indexes = BTreeMap::new();
    for entry in entries {
        // tar's own error quotes the file's bytes.
        let entry = entry.ok().filter(|entry| entry.raw_file_position().saturating_add(entry.size()) <= length);
        let mut entry = entry.context("it is no tar archive, or is cut short")?;
        let name = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
        if ["oci-layout", "index.json", "manifest.json"].contains(&name.as_str()) {
            ensure!(entry.size() <= MAX_INDEX_BYTES, "its {name} is larger than {} MiB", MAX_INDEX_BYTES >> 20);
            entry.read_to_end(indexes.entry(name).insert_entry(Vec::new()).into_mut()).context("it is cut short")?;
        }
    }
    Ok(indexes)
}

#[derive(Deserialize)]
struct OciIndex {
    manifests: Vec<OciDescriptor>,
}

#[derive(Deserialize)]
struct OciDescriptor {
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct DockerImage {
    #[serde(rename = "RepoTags")]
    tags: Option<Vec<String>>,
}

fn names(indexes: &BTreeMap<String, Vec<u8>>) -> Result<Vec<String>> {
    let oci = indexes.get("index.json").filter(|_| indexes.contains_key("oci-layout"));
    let names: Vec<String> = match (oci, indexes.get("manifest.json")) {
        (Some(index), _) => {
            let index: OciIndex = serde_json::from_slice(index).context("its index.json is malformed")?;
            index.manifests.iter().filter_map(|image| oci_name(image).transpose()).collect::<Result<_>>()?
        }
        (None, Some(manifest)) => {
            let images: Vec<DockerImage> =
                serde_json::from_slice(manifest).context("its manifest.json is malformed")?;
            images.iter().flat_map(|image| image.tags.iter().flatten()).map(|tag| qualified(tag)).collect()
        }
        (None, None) => bail!("it holds neither an OCI layout nor a manifest.json"),
    };
    ensure!(!names.is_empty(), "no image in it has a name");
    Ok(names)
}

fn oci_name(OciDescriptor { annotations }: &OciDescriptor) -> Result<Option<String>> {
    let name = annotations.get("io.containerd.image.name").or(annotations.get("org.opencontainers.image.ref.name"));
    if let Some(tag) = name.filter(|name| !name.contains(['/', ':', '@'])) {
        bail!("an image in it has the tag `{tag}` but no name");
    }
    Ok(name.cloned())
}

/// The name under which the kubelet looks an image up.
pub fn qualified(name: &str) -> String {
    let (registry, path) = match name.split_once('/') {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
        _ => ("docker.io", name),
    };
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    let tag = if path.contains([':', '@']) { "" } else { ":latest" };
    format!("{registry}/{library}{path}{tag}")
}
