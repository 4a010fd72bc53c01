use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Mutex;

use kubeplumb_protocol::sha256;
use tempfile::TempDir;

use super::*;

const SSH: &str = "provider: ssh, controlPlane: {hosts: [a]}";
const LOCAL: &str = "provider: local";

/// A release site whose newest patch of every minor is 9, or one that has nothing.
fn release_site(is_up: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request[0].split(' ').nth(1).unwrap();
            let body = match path.strip_prefix("/release/stable-") {
                Some(minor) => format!("v{}", minor.replace("txt", "9")),
                None if path.ends_with(".sha256") => sha256("release"),
                None => "release".into(),
            };
            let status = if is_up { "200 OK" } else { "503 Down" };
            write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        }
    });
    site
}

fn spec(minor: u32, rest: &str) -> Spec {
    let text = format!("{{apiVersion: kubeplumb/v1, kind: Cluster, name: a, kubernetes: 1.{minor}, {rest}}}");
    kubeplumb_spec::parse("", &text, Path::new("/")).spec.unwrap()
}

/// It holds conda-forge's 1.34.3, so that micromamba never runs.
fn cache() -> (TempDir, Cache) {
    let folder = tempfile::tempdir().unwrap();
    let entry = folder.path().join(CONDA_FORGE.entry_name("1.34.3"));
    fs_err::create_dir(&entry).unwrap();
    fs_err::write(entry.join("kubelet"), "conda-forge").unwrap();
    let cache = Cache::at(folder.path().into());
    (folder, cache)
}

/// The version, whose kubelet it is, and the warnings.
fn fetched(minor: u32, rest: &str, release_is_up: bool) -> Result<(String, String, Vec<String>)> {
    let (_folder, cache) = cache();
    let (spec, site, said) = (spec(minor, rest), release_site(release_is_up), Mutex::new(Vec::new()));
    let source = Source::new(&spec, &site, true);
    let version = source.resolve(&cache, spec.kubernetes)?;
    let programs = source.fetch(&cache, &version, &|line| said.lock().unwrap().push(line.to_owned()))?;
    let warnings = said.into_inner()?.into_iter().filter(|line| line.starts_with("warning: ")).collect();
    Ok((version, fs_err::read_to_string(programs.folder.join("kubelet"))?, warnings))
}

#[test]
fn real_hosts_get_the_release() {
    assert_eq!(fetched(34, SSH, true).unwrap(), ("1.34.9".into(), "release".into(), vec![]));
}

#[test]
fn real_hosts_fall_back_to_conda_forge_with_a_warning() {
    let (version, kubelet, warnings) = fetched(34, SSH, false).unwrap();
    assert_eq!((&*version, &*kubelet), ("1.34.3", "conda-forge"));
    assert!(matches!(&warnings[..], [only] if only.contains("1.34.3 comes from conda-forge")), "{warnings:?}");
}

#[test]
fn a_named_source_has_no_fallback() {
    let error = fetched(34, &format!("{SSH}, binaries: release"), false).unwrap_err();
    assert!(format!("{error:#}").contains("503"), "{error:#}");
    let named = fetched(34, &format!("{SSH}, binaries: conda-forge"), true).unwrap();
    assert_eq!(named, ("1.34.3".into(), "conda-forge".into(), vec![]));
}

#[test]
fn local_nodes_get_the_release_only_for_a_minor_that_conda_forge_lacks() {
    assert_eq!(fetched(34, LOCAL, true).unwrap(), ("1.34.3".into(), "conda-forge".into(), vec![]));
    assert_eq!(fetched(35, LOCAL, true).unwrap(), ("1.35.9".into(), "release".into(), vec![]));
}

#[test]
fn a_local_cluster_keeps_its_source_when_the_spec_moves_on() {
    let (_folder, cache) = cache();
    let (spec, site) = (spec(35, LOCAL), release_site(true));
    let programs = Source::new(&spec, &site, true).fetch(&cache, "1.34.3", &|_| ()).unwrap();
    assert_eq!(fs_err::read_to_string(programs.folder.join("kubelet")).unwrap(), "conda-forge");
}
