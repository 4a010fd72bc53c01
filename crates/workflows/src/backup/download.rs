//! Fetches a backup from the spec's bucket, for `restore`.

use anyhow::{Context, Result, anyhow};
use kubeplumb_backup::Bucket;
use kubeplumb_protocol::upkeep::{BUCKET_KEY, Destination};
use kubeplumb_spec::Spec;
use tempfile::NamedTempFile;

use crate::ClusterHandle;

pub fn is_url(text: &str) -> bool {
    text.starts_with("s3://") || text.starts_with("gs://")
}

/// The URL of a folder stands for the newest backup in it.
pub fn fetch(url: &str, spec: &Spec, cluster: &ClusterHandle) -> Result<NamedTempFile> {
    let to = spec.backups.iter().flatten().find_map(|backups| backups.to.clone());
    let to = to.context("the spec has no `backups.to`, whose key would read the bucket")?;
    let key = spec.groups[0].files[BUCKET_KEY]
        .source
        .read()
        .map_err(|cause| anyhow!("`backups.secretAccessKey` cannot be read: {cause}"))?;
    let url = url.trim_end_matches('/');
    let file = url.rsplit_once('/').filter(|(_, name)| name.ends_with(".age"));
    let bucket = Bucket::new(&Destination { url: file.map_or(url, |(folder, _)| folder).into(), ..to }, &key)?;
    let name = file.map_or_else(|| bucket.newest(&spec.name), |(_, name)| Ok(name.into()))?;
    let copy = cluster.home.scratch_file()?;
    bucket.download(&name, copy.as_file()).map(|()| copy)
}
