//! Programs from their projects' own releases, each checked against its published SHA-256.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::debian::ETCD_PROGRAMS;
use crate::{Architecture, run};

pub const KUBERNETES: &str = "https://dl.k8s.io";
pub const COREDNS: &str = "https://github.com/coredns/coredns/releases/download";
pub const ETCD: &str = "https://github.com/etcd-io/etcd/releases/download";

pub const CONTAINERD: &str = "https://github.com/containerd/containerd/releases/download";
pub const RUNC: &str = "https://github.com/opencontainers/runc/releases/download";
const MAX_TEXT_BYTES: u64 = 16 << 10;
const MAX_PROGRAM_BYTES: u64 = 1 << 30;

pub fn newest_kubernetes(site: &str, minor: u32) -> Result<String> {
    Ok(text(&format!("{site}/release/stable-1.{minor}.txt"))?.trim().trim_start_matches('v').to_owned())
}

pub fn kubernetes(
    site: &str,
    (version, architecture): (&str, Architecture),
    program: &str,
    folder: &Path,
) -> Result<()> {
    download(&format!("{site}/release/v{version}/bin/linux/{architecture}/{program}"), &folder.join(program))
}

pub fn coredns(site: &str, version: &str, folder: &Path) -> Result<()> {
    let archive = folder.join("coredns.tgz");
    download(&format!("{site}/v{version}/coredns_{version}_linux_amd64.tgz"), &archive)?;
    tar::Archive::new(GzDecoder::new(fs_err::File::open(&archive)?)).unpack(folder)?;
    ensure!(folder.join("coredns").is_file(), "CoreDNS's release holds no program `coredns`");
    Ok(fs_err::remove_file(archive)?)
}

pub fn etcd(site: &str, version: &str, folder: &Path) -> Result<()> {
    let (name, sums) = (format!("etcd-v{version}-linux-amd64"), format!("{site}/v{version}/SHA256SUMS"));
    let (file, archive, listing) = (format!("{name}.tar.gz"), folder.join("etcd.tgz"), text(&sums)?);
    let line = listing.lines().find(|line| line.trim_end().ends_with(&file)).unwrap_or_default();
    download_checked(&format!("{site}/v{version}/{file}"), &archive, (&sums, line))?;
    tar::Archive::new(GzDecoder::new(fs_err::File::open(&archive)?)).unpack(folder)?;
    for program in ETCD_PROGRAMS {
        fs_err::rename(folder.join(&name).join(program), folder.join(program))?;
    }
    fs_err::remove_dir_all(folder.join(name))?;
    Ok(fs_err::remove_file(archive)?)
}

/// The static build, which runs on any distribution's libraries.
pub fn containerd(site: &str, (version, architecture): (&str, Architecture), folder: &Path) -> Result<()> {
    let url = format!("{site}/v{version}/containerd-static-{version}-linux-{architecture}.tar.gz");
    let (sums, archive) = (format!("{url}.sha256sum"), folder.join("containerd.tgz"));
    download_checked(&url, &archive, (&sums, &text(&sums)?))?;
    tar::Archive::new(GzDecoder::new(fs_err::File::open(&archive)?)).unpack(folder)?;
    for program in ["containerd", "containerd-shim-runc-v2"] {
        fs_err::rename(folder.join("bin").join(program), folder.join(program))?;
    }
    fs_err::remove_dir_all(folder.join("bin"))?;
    Ok(fs_err::remove_file(archive)?)
}

pub fn runc(site: &str, (version, architecture): (&str, Architecture), folder: &Path) -> Result<()> {
    let (file, sums) = (format!("runc.{architecture}"), format!("{site}/v{version}/runc.sha256sum"));
    let listing = text(&sums)?;
    let line = listing.lines().find(|line| line.trim_end().ends_with(&file)).unwrap_or_default();
    download_checked(&format!("{site}/v{version}/{file}"), &folder.join("runc"), (&sums, line))
}

fn download(url: &str, path: &Path) -> Result<()> {
    let sums = format!("{url}.sha256");
    download_checked(url, path, (&sums, &text(&sums)?))
}

/// `line` starts with the digest that the file at `sums` gives.
fn download_checked(url: &str, path: &Path, (sums, line): (&str, &str)) -> Result<()> {
    let expected = line.split_whitespace().next().unwrap_or_default();
    let mut body = get(url)?.into_with_config().limit(MAX_PROGRAM_BYTES).reader();
    io::copy(&mut body, &mut fs_err::File::create(path)?).with_context(|| format!("cannot download {url}"))?;
    let found = run::file_digest(path)?;
    ensure!(
        found.eq_ignore_ascii_case(expected),
        "{url} fails its checksum: its SHA-256 digest is {found}, but {sums} says `{}`; \
         try again, or use another mirror",
        expected.escape_debug()
    );
    Ok(run::set_mode(path, 0o755)?)
}

fn text(url: &str) -> Result<String> {
    get(url)?.with_config().limit(MAX_TEXT_BYTES).read_to_string().with_context(|| format!("cannot download {url}"))
}

fn get(url: &str) -> Result<Body> {
    let agent: Agent = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .timeout_recv_body(Some(Duration::from_secs(30 * 60)))
        .build()
        .into();
    Ok(agent.get(url).call().with_context(|| format!("cannot download {url}"))?.into_body())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::os::unix::fs::PermissionsExt;

    use kubeplumb_protocol::sha256;

    use super::*;

    const KUBELET: &str = "/release/v1.34.9/bin/linux/amd64/kubelet";

    fn serve<const N: usize>(files: [(String, Vec<u8>); N]) -> String {
        let (files, listener) = (BTreeMap::from(files), TcpListener::bind("127.0.0.1:0").unwrap());
        let site = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let body = files.get(request[0].split(' ').nth(1).unwrap());
                let (status, body) = body.map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
                write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
                client.write_all(body).unwrap();
            }
        });
        site
    }

    fn serve_with_digest(path: &str, content: &[u8], digest: String) -> String {
        serve([(path.into(), content.into()), (format!("{path}.sha256"), digest.into())])
    }

    #[test]
    fn the_newest_patch_is_read_from_the_release_marker() {
        let site = serve([("/release/stable-1.34.txt".into(), b"v1.34.9\r\n".into())]);
        assert_eq!(newest_kubernetes(&site, 34).unwrap(), "1.34.9");
        let error = format!("{:#}", newest_kubernetes(&site, 99).unwrap_err());
        assert!(error.contains("stable-1.99.txt") && error.contains("404"), "{error}");
    }

    #[test]
    fn a_program_with_the_published_digest_becomes_executable() {
        let bare = sha256(b"program");
        for listing in [format!("{bare}  kubelet\r\n"), bare.to_uppercase(), bare] {
            let folder = tempfile::tempdir().unwrap();
            kubernetes(
                &serve_with_digest(KUBELET, b"program", listing),
                ("1.34.9", Architecture::Amd64),
                "kubelet",
                folder.path(),
            )
            .unwrap();
            let path = folder.path().join("kubelet");
            assert_eq!(fs_err::read(&path).unwrap(), b"program");
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o755);
        }
    }

    #[test]
    fn any_other_digest_is_refused() {
        for listing in [sha256(b"another"), String::new(), "<html>".into()] {
            let folder = tempfile::tempdir().unwrap();
            let site = serve_with_digest(KUBELET, b"program", listing);
            let error =
                kubernetes(&site, ("1.34.9", Architecture::Amd64), "kubelet", folder.path()).unwrap_err().to_string();
            assert!(error.contains("fails its checksum") && error.contains(&sha256(b"program")), "{error}");
        }
    }

    /// Each file holds its own path.
    fn tar_gz(paths: &[String]) -> Vec<u8> {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for path in paths {
            let mut header = tar::Header::new_gnu();
            header.set_size(path.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, path, path.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn coredns_is_unpacked_from_its_archive() {
        let (folder, archive) = (tempfile::tempdir().unwrap(), tar_gz(&["coredns".into()]));
        let site = serve_with_digest("/v1.12.1/coredns_1.12.1_linux_amd64.tgz", &archive, sha256(&archive));
        coredns(&site, "1.12.1", folder.path()).unwrap();
        assert_eq!(fs_err::read(folder.path().join("coredns")).unwrap(), b"coredns");
    }

    #[test]
    fn containerd_and_runc_are_checked_against_their_makers_sums() {
        let archive = tar_gz(&["bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"].map(String::from));
        let fetch = |of_archive: String, of_runc: String| {
            let path = "/v2.1.5/containerd-static-2.1.5-linux-arm64.tar.gz".to_owned();
            let sums =
                format!("-----BEGIN PGP SIGNED MESSAGE-----\n\n{}  runc.s390x\n{of_runc}  runc.arm64\n", sha256(""));
            let site = serve([
                (format!("{path}.sha256sum"), format!("{of_archive}  containerd.tar.gz\n").into()),
                (path, archive.clone()),
                ("/v1.3.4/runc.sha256sum".into(), sums.into()),
                ("/v1.3.4/runc.arm64".into(), "runc".into()),
            ]);
            let folder = tempfile::tempdir()?;
            containerd(&site, ("2.1.5", Architecture::Arm64), folder.path())
                .and_then(|()| runc(&site, ("1.3.4", Architecture::Arm64), folder.path()))?;
            anyhow::Ok(["containerd", "runc"].map(|name| fs_err::read_to_string(folder.path().join(name)).unwrap()))
        };
        assert_eq!(fetch(sha256(&archive), sha256("runc")).unwrap(), ["bin/containerd", "runc"]);
        for refused in [fetch(sha256(""), sha256("runc")), fetch(sha256(&archive), sha256(""))] {
            assert!(refused.unwrap_err().to_string().contains("fails its checksum"));
        }
    }

    #[test]
    fn etcd_is_checked_against_its_own_line_of_the_sums() {
        const NAME: &str = "etcd-v3.6.13-linux-amd64";
        let (folder, paths) = (tempfile::tempdir().unwrap(), ETCD_PROGRAMS.map(|program| format!("{NAME}/{program}")));
        let archive = tar_gz(&paths);
        let sums = format!("{}  etcd-v3.6.13-linux-arm64.tar.gz\n{}  {NAME}.tar.gz\n", sha256(""), sha256(&archive));
        let site = serve([("/v3.6.13/SHA256SUMS".into(), sums.into()), (format!("/v3.6.13/{NAME}.tar.gz"), archive)]);
        etcd(&site, "3.6.13", folder.path()).unwrap();
        assert_eq!(ETCD_PROGRAMS.map(|program| fs_err::read_to_string(folder.path().join(program)).unwrap()), paths);
    }
}
