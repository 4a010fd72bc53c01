//! etcd and the cluster's keys, in one encrypted file.

pub(crate) mod download;
pub(crate) mod origin;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
pub use kubeplumb_backup::archive;
use kubeplumb_backup::archive::Contents;
use kubeplumb_cluster::store;
use kubeplumb_infra::Streams;
use kubeplumb_plan::Snapshot;
use kubeplumb_protocol::request::{AppliedBundle, SnapshotEtcd};
use kubeplumb_protocol::{Content, file_digest};

use crate::{ClusterHandle, bootstrap};

pub struct Taken {
    pub release: u64,
    /// Set if only the key that was made with the cluster opens it, which would be lost with this machine.
    pub only_key: Option<PathBuf>,
}

/// With no `recipients`, any of the cluster's signers can open it.
pub fn take(cluster: &ClusterHandle, path: &Path, recipients: &[String]) -> Result<Taken> {
    cluster.must_be_here()?;
    ensure!(!path.exists(), "{} already exists, and a backup never replaces a file", path.display());
    let (api, Snapshot { nodes, history }) = cluster.open()?;
    let host = cluster.healthy_control_plane(nodes.iter())?;
    let bundle = host.call(&AppliedBundle)?;
    let secrets = api.call(async |client| store::secrets(client, &bundle).await)?;
    let is_lost = |content: &Content| secrets.bytes(content).is_none();
    ensure!(
        !bundle.files.values().any(|file| is_lost(&file.content)),
        "a Secret of kubeplumb's is gone; run `apply` first"
    );

    let files = bootstrap::shared_files(&host, &bundle)?;
    let snapshot = cluster.home.scratch_file()?;
    host.call_with(&SnapshotEtcd, Streams { download: Some(snapshot.as_file()), ..Streams::default() })?;

    let recipients = &archive::or_signers(recipients, &history.trust)?;
    let contents = Contents {
        name: cluster.name().into(),
        node: None,
        time: Timestamp::now(),
        record: cluster.home.existing_record()?,
        trust: history.trust,
        bundle,
        secrets,
        files,
        state: cluster.state_copy()?,
        snapshot_digest: file_digest(snapshot.path())?,
    };
    archive::write(path, &contents, snapshot.path(), recipients)?;
    Ok(Taken { release: contents.trust.sequence, only_key: cluster.home.is_only_generated_key(recipients) })
}
