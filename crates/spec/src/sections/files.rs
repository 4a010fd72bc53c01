use std::collections::BTreeMap;
use std::path::{Component, Path};

use super::groups::Origins;
use super::{owned_paths, restart};
use crate::findings::{Findings, Problem};
use crate::formats::{Format, LOCAL_PATH, TEXT, is_variable, node_path};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{File, FileSource, read_up_to};

/// A group's files travel in one ConfigMap.
const MAX_GROUP_BYTES: usize = 1 << 20;
const MAX_SPEC_BYTES: usize = 128 << 20;
const SOURCES: [&str; 3] = ["content", "from", "secretFrom"];
const SECRET_SOURCES: [&str; 2] = ["file", "env"];

const PATH: Format = Format::new("an absolute path", "/etc/motd", |_| true)
    .vetted(|path| node_path(path).or_else(|| owned_paths::refusal(path)));
const CONTENT: Format = TEXT.vetted(|_| None);
const SECRET_VARIABLE: Format = Format::new("the name of an environment variable", "REGISTRY_TOKEN", is_variable);
const MODE: Format = Format::new("an octal mode", "0644", |text| mode(text).is_some()).vetted(|text| {
    // Kubernetes manifests often hold 420 for 0644, and no real mode gives the owner the least.
    let odd = mode(text).is_some_and(|mode| (mode | mode >> 3) & !(mode >> 6) & 0o7 != 0) && !text.starts_with('0');
    let as_decimal: u32 = text.parse().ok().filter(|mode| odd && *mode <= 0o777)?;
    let help = format!("write `{as_decimal:04o}` if it is decimal, or `0{text}` if it is octal");
    Some(Problem::invalid("could be octal or decimal", help))
});

pub fn secret_shape(key: &str) -> Record {
    Record::new(&format!("a key of `{key}`"))
        .described("file", Shape::Text(&LOCAL_PATH), "A file on the machine that runs kubeplumb.")
        .described("env", Shape::Text(&SECRET_VARIABLE), "A variable in kubeplumb's environment.")
        .exclusive(&SECRET_SOURCES)
}

pub fn shape() -> Shape {
    let file = Record::new("a key of a file")
        .described("content", Shape::Text(&CONTENT), "The file's text.")
        .described("from", Shape::Text(&LOCAL_PATH), "A file in or under the spec's folder.")
        .described("secretFrom", secret_shape("secretFrom"), "Where to read content that must stay secret.")
        .described("mode", Shape::Text(&MODE), "In octal. 0644 by default, and 0600 for a secret.")
        .described("restart", restart::shape(), "The components and units that read the file.")
        .exclusive(&SOURCES);
    Shape::map(&PATH, file.into())
}

/// Reads the files beside the spec, within a limit for all groups together.
pub struct Sources<'a> {
    folder: &'a Path,
    bytes: usize,
}

impl<'a> Sources<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, bytes: 0 }
    }

    fn beside_spec(&self, written: &str) -> Result<Vec<u8>, Problem> {
        let path = self.folder.join(written);
        if !path.strip_prefix(self.folder).is_ok_and(|rest| rest.components().all(|part| part != Component::ParentDir))
        {
            let help = "copy the file beside the spec, and name it without `..`";
            return Err(Problem::new("invalid-path", "leads out of the spec's folder", help));
        }
        let unreadable = |cause: String| {
            let cause = format!("cannot be read from {}: {cause}", path.display());
            Problem::new("unreadable-file", cause, "name a file, starting at the spec's folder")
        };
        // Opening a pipe would wait for a writer.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(unreadable("it is not a regular file".into()));
        }
        read_up_to(&path, MAX_GROUP_BYTES).map_err(|error| unreadable(error.to_string()))
    }

    /// `None` for a source whose fault has been reported.
    pub fn read(&self, key: &str, source: &Item) -> Result<Option<FileSource>, Problem> {
        let bytes = match (key, source.text()) {
            _ if source.is_invalid() => return Ok(None),
            ("content", Some(text)) => text.into(),
            ("from", Some(path)) => self.beside_spec(path)?,
            _ => {
                let missing = || Problem::new("missing-key", "does not say where its secret is", "add `file` or `env`");
                let (key, place) = source.chosen(&SECRET_SOURCES).ok_or_else(missing)?;
                return Ok(place.text().map(|place| match key {
                    "file" => FileSource::SecretFile(self.folder.join(place)),
                    _ => FileSource::SecretEnv(place.to_owned()),
                }));
            }
        };
        if String::from_utf8_lossy(&bytes).contains("PRIVATE KEY-----") {
            return Err(Problem::secret(format!("use `secretFrom` for a private key, in place of `{key}`")));
        }
        Ok(Some(FileSource::Bytes(bytes)))
    }
}

pub fn read(
    group: &Item,
    on_control_plane: bool,
    sources: &mut Sources,
    origins: &mut Origins,
    findings: &mut Findings,
) -> BTreeMap<String, File> {
    let mut files = BTreeMap::new();
    let mut group_bytes = 0;
    for (path, item) in group.entries_of("files").filter(|(_, item)| item.is_map()) {
        let name = format!("files.{path}");
        if let Some(problem) = clash(group, path) {
            findings.refuse(&name, &item.at, problem);
        }
        let restart = restart::read(item, on_control_plane, findings);
        let Some((key, written)) = item.chosen(&SOURCES) else {
            findings.refuse(
                &name,
                &item.at,
                Problem::new("missing-key", "has no content", "add `content`, `from` or `secretFrom`"),
            );
            continue;
        };
        if group_bytes > MAX_GROUP_BYTES || sources.bytes > MAX_SPEC_BYTES {
            continue;
        }
        let source = sources.read(key, written).map_err(|problem| findings.refuse(&name, &written.at, problem));
        let Ok(Some(source)) = source else { continue };
        if let FileSource::Bytes(bytes) = &source {
            group_bytes += bytes.len();
            sources.bytes += bytes.len();
            if let Some(problem) = past_limit(group_bytes, sources.bytes) {
                findings.refuse(&name, &item.at, problem);
            }
        }
        let mode = item.text_of("mode").and_then(mode).unwrap_or(if key == "secretFrom" { 0o600 } else { 0o644 });
        origins.insert(name, item.origin_showing(summary));
        files.insert(path.to_owned(), File { source, mode, restart });
    }
    files
}

fn mode(text: &str) -> Option<u32> {
    let digits = text.strip_prefix("0o").unwrap_or(text);
    u32::from_str_radix(digits, 8).ok().filter(|mode| *mode <= 0o7777 && digits.len() >= 3 && !digits.starts_with('+'))
}

fn clash(group: &Item, path: &str) -> Option<Problem> {
    let mut folders = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
    if let Some(outer) = folders.find(|folder| group.find(&["files", folder]).is_some()) {
        let cause = format!("is inside {outer}, which is declared as a file");
        return Some(Problem::new("conflict", cause, "keep one of the two"));
    }
    let mut parts = path.strip_prefix("/etc/containerd/certs.d/")?.split('/');
    let mirror = group.find(&["containerd", "mirrors", parts.next()?])?;
    matches!(parts.next(), None | Some("hosts.toml")).then(|| {
        let cause = format!("is also written for `containerd.mirrors`, on line {}", mirror.at.line);
        Problem::new("owned-path", cause, "keep one of the two")
    })
}

fn past_limit(group_bytes: usize, spec_bytes: usize) -> Option<Problem> {
    let cause = if group_bytes > MAX_GROUP_BYTES {
        "makes its group's bundle too large: the size limit of a ConfigMap is 1 MiB".to_owned()
    } else if spec_bytes > MAX_SPEC_BYTES {
        format!("takes all groups' files together past the limit of {} MiB", MAX_SPEC_BYTES >> 20)
    } else {
        return None;
    };
    Some(Problem::new(
        "bundle-too-large",
        cause,
        "shrink or remove the largest files; ship programs and data in an image",
    ))
}

fn summary(file: &Item) -> String {
    let part = |(key, item): (&str, &Item)| match (key, item.text()) {
        ("content", Some(text)) => format!("{} bytes", text.len()),
        _ => format!("{key} {}", item.plain()),
    };
    file.entries().map(part).collect::<Vec<_>>().join(", ")
}
