use std::path::Path;

use crate::Binaries;
use crate::formats::{LOCAL_PATH, URL};
use crate::shape::{Record, Shape};
use crate::tree::Item;

pub fn shape() -> Shape {
    let places = Record::new("a key of `binaries`")
        .described("folder", Shape::Text(&LOCAL_PATH), "A folder that holds kubeadm, kubelet and the rest.")
        .described("mirror", Shape::Text(&URL), "A copy of the official downloads, in place of https://dl.k8s.io.")
        .exclusive(&["folder", "mirror"]);
    Shape::Either(vec![places.into(), Shape::Choice(&["auto", "conda-forge", "release"])])
}

pub fn read(binaries: Option<&Item>, folder: &Path) -> Binaries {
    let Some(item) = binaries else { return Binaries::Automatic };
    match (item.text(), item.text_of("folder"), item.text_of("mirror")) {
        (Some("conda-forge"), ..) => Binaries::CondaForge,
        (Some("release"), ..) => Binaries::Release { mirror: None },
        (_, Some(path), _) => Binaries::Folder(folder.join(path)),
        (.., Some(url)) => Binaries::Release { mirror: Some(url.trim_end_matches('/').to_owned()) },
        _ => Binaries::Automatic,
    }
}
