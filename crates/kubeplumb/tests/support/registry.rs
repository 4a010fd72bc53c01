//! A real image registry, at the operator's address on the hosts' network.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use kubeplumb_infra::local::layout::IMAGE_REPOSITORY;
use kubeplumb_protocol::file_digest;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use ureq::Agent;

use super::hosts::{Hosts, OPERATOR};
use super::{Run, eventually};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub const PRIVATE: &str = "10.77.0.250:5443";
pub const PASSWORD: &str = "open sesame";
const LOGIN: &str = "puller:$2y$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy\n";

pub struct Registry {
    pub url: String,
    process: Child,
    folder: PathBuf,
    http: Agent,
}

impl Registry {
    pub fn start(hosts: &Hosts) -> Self {
        Self::serve(hosts, "registry", 5000, json!({}))
    }

    /// The images of `start`'s registry at `PRIVATE`, with a login and a certificate from an authority of its own, in PEM.
    pub fn start_private(hosts: &Hosts) -> (Self, String) {
        let mut terms = CertificateParams::default();
        terms.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        terms.distinguished_name.push(DnType::CommonName, "the registry's authority");
        let (authority, key) =
            (CertifiedIssuer::self_signed(terms, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let certificate = CertificateParams::new([OPERATOR.into()]).unwrap().signed_by(&key, &authority).unwrap();
        let write = |name: &str, text: &str| fs::write(hosts.path(name), text).map(|()| hosts.path(name)).unwrap();
        let tls = json!({"certificate": write("registry.crt", &certificate.pem()), "key": write("registry.key", &key.serialize_pem())});
        let logins = json!({"realm": "test", "path": write("logins", LOGIN)});
        (
            Self::serve(hosts, "private", 5443, json!({"http": {"tls": tls}, "auth": {"htpasswd": logins}})),
            authority.pem(),
        )
    }

    fn serve(hosts: &Hosts, name: &str, port: u16, more: Value) -> Self {
        let (folder, address) = (hosts.path(name), format!("{OPERATOR}:{port}"));
        fs::create_dir_all(folder.join("blobs/sha256")).unwrap();
        let storage = json!({"filesystem": {"rootdirectory": hosts.path("registry/storage")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": address}});
        json_patch::merge(&mut config, &more);
        fs::write(folder.join("config"), config.to_string()).unwrap();
        let log = File::create(folder.join("log")).unwrap();
        let mut serve = Command::new(hosts.cache.join("registry"));
        let process =
            serve.arg("serve").arg(folder.join("config")).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let http = Agent::config_builder().proxy(None).build().into();
        let registry = Self { url: format!("http://{address}"), process: process.unwrap(), folder, http };
        eventually("the registry listens", || TcpStream::connect(&address).is_ok());
        registry
    }

    /// Pushes each image of an OCI archive.
    pub fn push(&self, archive: &Path) {
        Command::new("tar").arg("-xf").arg(archive).current_dir(&self.folder).ran().exits(0);
        for image in read(&self.folder.join("index.json"))["manifests"].as_array().unwrap() {
            let name = image["annotations"]["io.containerd.image.name"].as_str().unwrap();
            self.put(&name[IMAGE_REPOSITORY.len() + 1..], &read(&self.blob(image)));
        }
    }

    /// Pushes `base` as `name`, with a layer that puts each file at its path. A file named `.wh.X` deletes X.
    pub fn derive(&self, base: &str, name: &str, files: &[(&str, &Path)]) {
        let (tree, layer) = (self.folder.join("tree"), self.folder.join("layer"));
        for (path, source) in files {
            Command::new("install").arg("-D").arg(source).arg(tree.join(path)).ran().exits(0);
        }
        Command::new("tar").arg("-cf").arg(&layer).arg("-C").arg(&tree).arg(".").ran().exits(0);
        fs::remove_dir_all(tree).unwrap();
        let layer = self.store(&layer, "layer.v1.tar");
        self.edit(base, name, |manifest, config| {
            config["rootfs"]["diff_ids"].as_array_mut().unwrap().push(layer["digest"].clone());
            manifest["layers"].as_array_mut().unwrap().push(layer);
        });
    }

    pub fn set_entrypoint(&self, name: &str, program: &str) {
        self.edit(name, name, |_, config| config["config"] = json!({"Entrypoint": [program]}));
    }

    fn edit(&self, base: &str, name: &str, edit: impl FnOnce(&mut Value, &mut Value)) {
        let (mut manifest, settings) = (read(&self.folder.join(base)), self.folder.join("settings"));
        let mut config = read(&self.blob(&manifest["config"]));
        edit(&mut manifest, &mut config);
        fs::write(&settings, config.to_string()).unwrap();
        manifest["config"] = self.store(&settings, "config.v1+json");
        self.put(name, &manifest);
    }

    /// Whether that machine has fetched a part of the image.
    pub fn has_served(&self, address: &str, repository: &str) -> bool {
        let request = format!("\"GET /v2/{repository}/blobs/");
        let log = fs::read_to_string(self.folder.join("log")).unwrap();
        log.lines().any(|line| line.starts_with(&format!("{address} ")) && line.contains(&request))
    }

    fn put(&self, name: &str, manifest: &Value) {
        let (repository, tag) = name.split_once(':').unwrap();
        let at = format!("{}/v2/{repository}", self.url);
        for part in manifest["layers"].as_array().unwrap().iter().chain([&manifest["config"]]) {
            let upload = self.http.post(format!("{at}/blobs/uploads/")).send_empty().unwrap();
            let url = format!(
                "{}&digest={}",
                upload.headers()["location"].to_str().unwrap(),
                part["digest"].as_str().unwrap()
            );
            self.http.put(url).send(File::open(self.blob(part)).unwrap()).unwrap();
        }
        self.http.put(format!("{at}/manifests/{tag}")).content_type(MANIFEST).send(manifest.to_string()).unwrap();
        fs::write(self.folder.join(name), manifest.to_string()).unwrap();
    }

    fn blob(&self, descriptor: &Value) -> PathBuf {
        self.folder.join("blobs").join(descriptor["digest"].as_str().unwrap().replace(':', "/"))
    }

    fn store(&self, file: &Path, kind: &str) -> Value {
        let (digest, size) = (format!("sha256:{}", file_digest(file).unwrap()), fs::metadata(file).unwrap().len());
        let descriptor =
            json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": size});
        fs::rename(file, self.blob(&descriptor)).unwrap();
        descriptor
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}
