//! Pulls images ahead of the change that needs them, since a pod cannot start while its image is on its way.

use anyhow::{Context, Result};
use kubeplumb_protocol::paths::KUBELET_CREDENTIALS;
use serde_json::Value;

use crate::live::Live;
use crate::live::cri::Credentials;

pub fn fetch(images: impl IntoIterator<Item = impl AsRef<str>>, live: &Live) -> Result<()> {
    for image in images {
        let image = image.as_ref();
        if !live.cri.has_image(image)? {
            let logins = serde_json::from_slice(&fs_err::read(KUBELET_CREDENTIALS).unwrap_or_default());
            live.cri.pull(image, credentials(&logins.unwrap_or_default(), image)).with_context(|| {
                format!("cannot pull {image} (put it in the registry, or list it under `images.archives`)")
            })?;
        }
    }
    Ok(())
}

/// Those of the longest entry that the image's name starts with.
fn credentials(logins: &Value, image: &str) -> Option<Credentials> {
    let coverage = |entry: &str| {
        let place = entry.split_once("://").map_or(entry, |(_, place)| place).trim_end_matches('/');
        image.strip_prefix(place)?.starts_with('/').then_some(place.len())
    };
    let matching = logins["auths"].as_object()?.iter().filter_map(|(entry, login)| Some((coverage(entry)?, login)));
    let (_, login) = matching.max_by_key(|(length, _)| *length)?;
    let [username, password, auth] =
        ["username", "password", "auth"].map(|key| login[key].as_str().unwrap_or_default().into());
    Some(Credentials { username, password, auth })
}

#[test]
fn a_pull_gets_only_its_own_registrys_credentials() {
    let logins =
        serde_json::json!({"auths": {"https://a.example/": {"auth": "host"}, "a.example/k8s": {"auth": "path"}}});
    let auth = |image| credentials(&logins, image).map(|found| found.auth);
    assert_eq!(auth("a.example/etcd:3").unwrap(), "host");
    assert_eq!(auth("a.example/k8s/etcd:3").unwrap(), "path");
    assert_eq!(auth("a.example.org/etcd:3"), None);
}
