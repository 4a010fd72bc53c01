//! Programs from their projects' own releases, each checked against its published SHA-256.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::local::run;

pub const KUBERNETES: &str = "https://dl.k8s.io";
pub const COREDNS: &str = "https://github.com/coredns/coredns/releases/download";

const MAX_TEXT_BYTES: u64 = 4096;
const MAX_PROGRAM_BYTES: u64 = 1 << 30;

pub fn newest_kubernetes(site: &str, minor: u32) -> Result<String> {
    Ok(text(&format!("{site}/release/stable-1.{minor}.txt"))?.trim().trim_start_matches('v').to_owned())
}

pub fn kubernetes(site: &str, version: &str, program: &str, folder: &Path) -> Result<()> {
    download(&format!("{site}/release/v{version}/bin/linux/amd64/{program}"), &folder.join(program))
}

pub fn coredns(site: &str, version: &str, folder: &Path) -> Result<()> {
    let archive = folder.join("coredns.tgz");
    download(&format!("{site}/v{version}/coredns_{version}_linux_amd64.tgz"), &archive)?;
    tar::Archive::new(GzDecoder::new(fs_err::File::open(&archive)?)).unpack(folder)?;
    ensure!(folder.join("coredns").is_file(), "CoreDNS's release holds no program `coredns`");
    Ok(fs_err::remove_file(archive)?)
}

fn download(url: &str, path: &Path) -> Result<()> {
    let listing = text(&format!("{url}.sha256"))?;
    let expected = listing.split_whitespace().next().unwrap_or_default();
    let mut body = get(url)?.into_with_config().limit(MAX_PROGRAM_BYTES).reader();
    io::copy(&mut body, &mut fs_err::File::create(path)?).with_context(|| format!("cannot download {url}"))?;
    let found = run::file_digest(path)?;
    ensure!(
        found.eq_ignore_ascii_case(expected),
        "{url} fails its checksum: its SHA-256 digest is {found}, but {url}.sha256 says `{}`; \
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
