//! `containerd.registries`: how to reach a host, be it as a registry or as a mirror.

use std::collections::BTreeMap;

use super::files::{self, Sources};
use super::groups::Origins;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, LOCAL_PATH, is_host_and_port};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{FileSource, Registry};

const HOST: Format = Format::new("a registry's host, with no scheme or path", "registry.example.com", is_host_and_port);
const USERNAME: Format = Format::new("a name with no colon", "puller", |name| !name.is_empty() && !name.contains(':'));
const CREDENTIALS: &str = "/var/lib/kubelet/config.json";

pub fn shape() -> Shape {
    let registry = Record::new("a key of a registry")
        .described("ca", Shape::Text(&LOCAL_PATH), "A file beside the spec, with the authority of its certificate.")
        .key("username", Shape::Text(&USERNAME))
        .described("password", files::secret_shape("password"), "Where to read the password.")
        .described("overridePath", Shape::Bool, "A mirror's URL on this host holds the whole path, `/v2` included.");
    Shape::map(&HOST, registry.into())
}

pub fn read(
    group: &Item,
    sources: &Sources,
    origins: &mut Origins,
    findings: &mut Findings,
) -> BTreeMap<String, Registry> {
    let mut registries = BTreeMap::new();
    for (host, item) in
        group.get("containerd").iter().flat_map(|it| it.entries_of("registries")).filter(|(_, it)| it.is_map())
    {
        let name = format!("containerd.registries.{host}");
        let mut read = |key: &str, source| {
            let written = item.get(key)?;
            let refuse = |problem| findings.refuse(&format!("{name}.{key}"), &written.at, problem);
            sources.read(source, written).and_then(has_certificate).map_err(refuse).ok()?
        };
        let (ca, password) = (read("ca", "from"), read("password", "secretFrom"));
        let (own_file, own_logins) =
            (format!("/etc/containerd/certs.d/{host}/hosts.toml"), password.is_some().then_some(CREDENTIALS));
        let clash =
            [Some(&*own_file), own_logins].into_iter().flatten().find(|path| group.find(&["files", path]).is_some());
        if let Some(path) = clash {
            let cause = format!("is written to {path}, which is also under `files`");
            findings.refuse(&name, &item.at, Problem::new("conflict", cause, "keep one of the two"));
        }
        if item.get("username").is_some() != item.get("password").is_some() {
            findings.refuse(
                &name,
                &item.at,
                Problem::new("missing-key", "needs both `username` and `password`", "add the other"),
            );
        }
        let registry = Registry {
            ca: if let Some(FileSource::Bytes(pem)) = ca { Some(pem) } else { None },
            login: item.text_of("username").map(String::from).zip(password),
            override_path: item.bool_of("overridePath").unwrap_or_default(),
        };
        origins.insert(name, item.origin());
        registries.insert(host.to_owned(), registry);
    }
    registries
}

/// Go finds no certificate behind a byte order mark.
pub fn has_certificate(source: Option<FileSource>) -> Result<Option<FileSource>, Problem> {
    let Some(FileSource::Bytes(bytes)) = &source else { return Ok(source) };
    let text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
    match text.contains("-----BEGIN CERTIFICATE-----") {
        true => Ok(Some(FileSource::Bytes(text.into()))),
        false => Err(Problem::invalid("holds no certificate in PEM", "convert it with `openssl x509 -inform der`")),
    }
}
