use super::groups::Origins;
use crate::Quota;
use crate::formats::{Format, bytes};
use crate::shape::{Record, Shape};
use crate::tree::Item;

/// To the kernel, 0 means no limit. A number this small has lost its suffix.
const SMALLEST: u64 = 1_000_000;
const LARGEST: u64 = 1 << 50;

const SIZE: Format = Format::new("a size from 1M to 1Pi", "1Gi", |text| {
    bytes(text).is_some_and(|bytes| (SMALLEST..=LARGEST).contains(&bytes))
});

pub fn shape() -> Record {
    Record::new("a key of `emptyDirQuota`").described(
        "perFSGroup",
        Shape::Text(&SIZE),
        "The emptyDir space that the pods of one fsGroup share on a node.",
    )
}

pub fn read(group: &Item, origins: &mut Origins) -> Option<Quota> {
    let item = group.find(&["emptyDirQuota", "perFSGroup"])?;
    origins.insert("emptyDirQuota.perFSGroup".into(), item.origin());
    Some(Quota { written: item.text()?.into(), bytes: bytes(item.text()?)? })
}
