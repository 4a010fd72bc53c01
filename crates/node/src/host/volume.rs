//! `machine.dataVolume`: a device of its own for /var/lib/kubelet, with project quotas.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use kubeplumb_protocol::paths::KUBELET_ROOT;
use serde_json::Value;

use super::{UNITS, install, run};
use crate::disk::{Disk, DiskFile, Tree};
use crate::live::data_volume::{RECORD, holds_kubelet_root};
use crate::live::systemd::systemctl;

pub const UNIT: &str = "var-lib-kubelet.mount";
const LABEL: &str = "kubeplumb";
const BLANK_END: u64 = 16 << 20;

/// Each cloud, and each kind of machine, names its disks differently.
pub fn of_size(gib: u64) -> Result<String> {
    let listing = run(&["lsblk", "--json", "--tree", "--bytes", "--output=PATH,TYPE,SIZE,FSTYPE,LABEL"])?;
    only_free_disk(&serde_json::from_str(&listing)?, gib)
}

fn only_free_disk(listing: &Value, gib: u64) -> Result<String> {
    let disks = listing["blockdevices"].as_array().into_iter().flatten();
    let fitting =
        disks.filter(|disk| disk["type"] == "disk" && disk["size"] == gib << 30 && disk["children"].is_null());
    let free = fitting.filter(|disk| disk["fstype"].is_null() || disk["label"] == LABEL);
    match free.filter_map(|disk| disk["path"].as_str()).collect::<Vec<_>>()[..] {
        [only] => Ok(only.into()),
        ref others => bail!("`machine.dataVolume` is one blank disk of {gib}Gi, and the machine has {}", others.len()),
    }
}

pub fn set_up(device: &str, progress: &dyn Fn(&str)) -> Result<()> {
    let tag = |name| run(&["blkid", "--probe", "--output=value", "--match-tag", name, device]).unwrap_or_default();
    let is_mounted = holds_kubelet_root(device);
    if !is_mounted && (tag("TYPE").trim(), tag("LABEL").trim()) != ("xfs", LABEL) {
        ensure_blank(device).with_context(|| format!("{device} is left as it is"))?;
        progress(&format!("formatting {device}"));
        run(&["mkfs.xfs", "-q", "-L", LABEL, device])?;
    }
    let uuid = tag("UUID").trim().to_owned();
    if !is_mounted {
        run(&["udevadm", "trigger", "--settle", device])?;
        let unit = format!(
            "[Unit]\nDescription=Pods' volumes\nBefore=kubelet.service\n\n\
             [Mount]\nWhat=/dev/disk/by-uuid/{uuid}\nWhere={KUBELET_ROOT}\nType=xfs\nOptions=prjquota\n\n\
             [Install]\nWantedBy=local-fs.target\nRequiredBy=kubelet.service\n"
        );
        install(&format!("{UNITS}/{UNIT}"), &DiskFile::file(unit, 0o644))?;
        systemctl(&["enable", "--now", UNIT])?;
    }
    Ok(Tree::node().replace(RECORD, &DiskFile::private(format!("{uuid} {device}")))?)
}

/// The preflight has seen the same, but some time ago.
fn ensure_blank(device: &str) -> Result<()> {
    let signatures = run(&["wipefs", "--no-act", "--noheadings", "--output=TYPE", device])?;
    ensure!(signatures.trim().is_empty(), "it holds {}", signatures.split_whitespace().collect::<Vec<_>>().join(", "));
    // This fails for a device that is mounted, or is part of another.
    let mut file = fs_err::OpenOptions::new().read(true).custom_flags(nix::libc::O_EXCL).open(device)?;
    let size = file.seek(SeekFrom::End(0))?;
    for start in [0, size.saturating_sub(BLANK_END)] {
        let mut bytes = vec![0; BLANK_END.min(size).try_into()?];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        ensure!(bytes == vec![0; bytes.len()], "it holds data");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_the_one_blank_disk_of_that_size_is_taken() {
        let disk = |path: &str, gib: u64| json!({"path": path, "type": "disk", "size": gib << 30});
        let (mut root, mut used) = (disk("/dev/vda", 5), disk("/dev/vdb", 5));
        (root["children"], used["fstype"]) = (json!([{}]), "ext4".into());
        let listing =
            json!({"blockdevices": [root, used, disk("/dev/vdc", 5), disk("/dev/vdd", 6), disk("/dev/vde", 6)]});
        assert_eq!(super::only_free_disk(&listing, 5).unwrap(), "/dev/vdc");
        assert!(super::only_free_disk(&listing, 6).is_err() && super::only_free_disk(&listing, 7).is_err());
    }
}
