use std::io::Write;

use flate2::write::GzEncoder;
use kubeplumb_protocol::image_archive::archive_images;
use serde_json::{Value, json};

fn tar(files: &[(&str, Value)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let (mut header, content) = (tar::Header::new_gnu(), content.to_string());
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn oci(annotations: &[Value]) -> Vec<u8> {
    let manifests: Vec<Value> = annotations.iter().map(|annotations| json!({"annotations": annotations})).collect();
    tar(&[("oci-layout", json!({})), ("index.json", json!({"manifests": manifests}))])
}

fn names(archive: &[u8]) -> Result<Vec<String>, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(archive).unwrap();
    archive_images(file.path()).map_err(|error| format!("{error:#}"))
}

#[test]
fn dockers_short_names_are_qualified_plain_or_gzipped() {
    let tags = ["app:1", "team/app", "localhost/app:2", "registry:5000/app", "index.docker.io/app:1"];
    let archive = tar(&[("manifest.json", json!([{"RepoTags": tags}, {"RepoTags": null}]))]);
    let expected =
        ["docker.io/library/app:1", "docker.io/team/app:latest", "localhost/app:2", "registry:5000/app:latest"];
    assert_eq!(names(&archive).unwrap(), expected);
    assert_eq!(names(&gzip(&archive)).unwrap(), expected);
}

#[test]
fn an_oci_archive_prefers_containerds_annotation() {
    let archive = oci(&[
        json!({"io.containerd.image.name": "example.org/a:1", "org.opencontainers.image.ref.name": "1"}),
        json!({"org.opencontainers.image.ref.name": "b:2"}),
        json!({}),
    ]);
    assert_eq!(names(&archive).unwrap(), ["docker.io/library/b:2", "example.org/a:1"]);
}

#[test]
fn an_unusable_archive_is_refused_with_its_cause() {
    let whole = tar(&[("manifest.json", json!([{"RepoTags": ["app:1"]}])), ("layer", json!("x".repeat(4000)))]);
    for (archive, cause) in [
        (b"not an archive".repeat(100), "no tar archive"),
        (gzip(&whole)[..60].to_vec(), "cut short"),
        (whole[..3000].to_vec(), "cut short"),
        (tar(&[("etc/passwd", json!(""))]), "neither an OCI layout nor a manifest.json"),
        (tar(&[("manifest.json", json!({}))]), "manifest.json is malformed"),
        (oci(&[json!({})]), "no image in it has a name"),
        (oci(&[json!({"org.opencontainers.image.ref.name": "latest"})]), "the tag `latest` but no name"),
    ] {
        let error = names(&archive).unwrap_err();
        assert!(error.contains(cause) && error.contains("docker save"), "{cause}: {error}");
    }
}
