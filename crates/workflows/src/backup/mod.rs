//! etcd and the cluster's keys, in one encrypted file.

pub mod archive;
mod first_settings;
mod origin;
mod restore;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kubeplumb_cluster::store;
use kubeplumb_node::programs::file_digest;
use kubeplumb_node::state::{self, Applied};
use kubeplumb_protocol::Content;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::PROGRAM;

pub use restore::Restoration;

use self::archive::Contents;
use crate::apply::{healthy_control_plane, join};
use crate::{Site, site::remote};

pub struct Taken {
    pub release: u64,
    /// Set if only the key that was made with the cluster opens it, which would be lost with this machine.
    pub only_key: Option<PathBuf>,
}

/// With no `recipients`, any of the cluster's signers can open it.
pub fn take(site: &Site, path: &Path, recipients: &[String]) -> Result<Taken> {
    site.must_be_here()?;
    ensure!(!path.exists(), "{} already exists, and a backup never replaces a file", path.display());
    let (api, cluster) = site.open()?;
    let node = healthy_control_plane(site, cluster.members.iter())?;
    let applied = site.read_file(node, &state::path_of::<Applied>())?;
    let bundle = Applied::decode(str::from_utf8(&applied)?)?.bundle;
    let secrets = api.call(async |client| store::secrets(client, &bundle).await)?;
    let is_lost = |content: &Content| secrets.bytes(content).is_none();
    ensure!(
        !bundle.files.values().any(|file| is_lost(&file.content)),
        "a Secret of kubeplumb's is gone; run `apply` first"
    );

    let files = join::shared_files(site, node, &bundle)?;
    let snapshot = site.scratch_file()?;
    let mut save = site.piped(node, &[PROGRAM, "node", "snapshot"])?;
    remote::succeeded(node, save.stdin(Stdio::null()).stdout(snapshot.reopen()?).output()?)?;

    let signers: Vec<String> = cluster
        .history
        .trust
        .signers
        .iter()
        .map(ToString::to_string)
        .filter(|key| archive::recipient(key).is_ok())
        .collect();
    ensure!(
        !signers.is_empty() || !recipients.is_empty(),
        "age can encrypt to none of the signers' keys: add an ssh-ed25519 one to `signers`, or pass --recipient to `backup`"
    );
    let contents = Contents {
        name: site.name().into(),
        time: Timestamp::now(),
        record: site.record()?.context("the cluster's record is gone")?,
        trust: cluster.history.trust,
        bundle,
        secrets,
        files,
        state: site.state_copy()?,
        snapshot_digest: file_digest(snapshot.path())?,
    };
    let recipients = if recipients.is_empty() { &signers } else { recipients };
    archive::write(path, &contents, snapshot.path(), recipients)?;
    Ok(Taken { release: contents.trust.sequence, only_key: site.is_only_generated_key(recipients) })
}
