//! containerd's state with the images already unpacked, so that a node need not import them.
//!
//! A node gets its own copy of the databases, and links to the blobs and layers, which never change.

use std::path::Path;

use anyhow::{Context, Result};

use super::debian;
use crate::run::{self, if_found};

pub const ARCHIVE: &str = "images.tar";
pub const ON_NODE: &str = "/opt/kubeplumb/images";

const IDENTITY: &str = "kubeplumb-seed";
const DATABASES: [&str; 2] =
    ["io.containerd.metadata.v1.bolt/meta.db", "io.containerd.snapshotter.v1.overlayfs/metadata.db"];
const SHARED: [&str; 2] =
    ["io.containerd.content.v1.content/blobs/sha256", "io.containerd.snapshotter.v1.overlayfs/snapshots"];

/// Turns the archive in `folder` into `folder/containerd`, with the nodes' own containerd.
pub fn grow(debian: &Path, folder: &Path) -> Result<()> {
    let mut import = debian::confined("sh");
    import.args(["-c", include_str!("import-images"), "sh"]).arg(debian).arg(folder).arg(ARCHIVE);
    run::output(&mut import).context("cannot unpack the images")?;
    let seed = folder.join("containerd");
    fs_err::write(seed.join(IDENTITY), run::file_digest(&seed.join(DATABASES[0]))?)?;
    Ok(fs_err::remove_file(folder.join(ARCHIVE))?)
}

/// Keeps the state at `target`, unless it came from another seed, where its links meant other layers.
pub fn plant(seed: &Path, target: &Path) -> Result<()> {
    let identity = fs_err::read(seed.join(IDENTITY))?;
    if if_found(fs_err::read(target.join(IDENTITY)))?.as_ref() == Some(&identity) {
        return Ok(());
    }
    if_found(fs_err::remove_dir_all(target))?;
    for folder in SHARED {
        fs_err::create_dir_all(target.join(folder))?;
        for entry in fs_err::read_dir(seed.join(folder))? {
            let path = Path::new(folder).join(entry?.file_name());
            fs_err::os::unix::fs::symlink(Path::new(ON_NODE).join(&path), target.join(&path))?;
        }
    }
    for database in DATABASES {
        let copy = target.join(database);
        fs_err::create_dir_all(copy.parent().unwrap_or(target))?;
        fs_err::copy(seed.join(database), &copy)?;
        fs_err::File::open(copy)?.sync_data()?;
    }
    run::set_mode(target, 0o700)?;
    run::replace(&target.join(IDENTITY), &identity)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_state_is_kept_until_the_seed_is_rebuilt() {
        let folder = tempfile::tempdir().unwrap();
        let (seed, node) = (folder.path().join("seed"), folder.path().join("node"));
        let build = |content: &str| {
            for path in DATABASES.into_iter().chain([IDENTITY]).map(|name| seed.join(name)) {
                fs_err::create_dir_all(path.parent().unwrap()).unwrap();
                fs_err::write(path, content).unwrap();
            }
            SHARED.iter().for_each(|shared| fs_err::create_dir_all(seed.join(shared).join("1")).unwrap());
        };
        let database_after_boot = || {
            plant(&seed, &node).unwrap();
            fs_err::read_to_string(node.join(DATABASES[0])).unwrap()
        };
        build("first");
        assert_eq!(database_after_boot(), "first");
        let layer = Path::new(SHARED[1]).join("1");
        assert_eq!(fs_err::read_link(node.join(&layer)).unwrap(), Path::new(ON_NODE).join(layer));
        fs_err::write(node.join(DATABASES[0]), "the node's own").unwrap();
        assert_eq!(database_after_boot(), "the node's own");
        build("second");
        assert_eq!(database_after_boot(), "second");
    }
}
