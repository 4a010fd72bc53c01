//! SeaweedFS, a real S3 server, at the operator's address on the hosts' network.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::hosts::{Hosts, OPERATOR};
use crate::support::{Ran, Run, eventually};

pub const SECRET: &str = "the-secret/of+the-bucket";

pub struct Bucket {
    folder: PathBuf,
    server: Option<Child>,
}

impl Bucket {
    pub fn new(hosts: &Hosts) -> Self {
        let folder = hosts.path("seaweedfs");
        fs::create_dir(&folder).unwrap();
        let credentials = json!([{"accessKey": "keeper", "secretKey": SECRET}]);
        let identities = json!({"identities": [{"name": "keeper", "credentials": credentials, "actions": ["Admin"]}]});
        fs::write(folder.join("s3.json"), identities.to_string()).unwrap();
        let mut bucket = Self { folder, server: None };
        bucket.start();
        eventually("the bucket is made", || curl(&["-X", "PUT"], "").code == Some(0));
        eventually("it takes objects", || curl(&["-X", "PUT", "-d", "mine"], "/rack/notes.txt").code == Some(0));
        bucket
    }

    pub fn start(&mut self) {
        let fetched = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("../debug/seaweedfs/bin/weed");
        let (mut weed, log) = (Command::new(fetched), File::create(self.folder.join("log")).unwrap());
        weed.args(["server", "-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", &format!("-ip={OPERATOR}")]);
        weed.args(["-master.volumeSizeLimitMB=512", "-volume.max=30", "-master.electionTimeout=1s"]);
        weed.current_dir(&self.folder).stdout(log.try_clone().unwrap()).stderr(log);
        self.server = Some(weed.spawn().expect("scripts/test installs it"));
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().and_then(|()| server.wait()).unwrap();
        }
    }

    /// For the spec's `backups`.
    pub fn settings() -> Value {
        let (endpoint, secret) = (format!("http://{OPERATOR}:8333"), json!({"file": "bucket-key"}));
        json!({"to": "s3://vault/rack/", "endpoint": endpoint, "accessKeyID": "keeper", "secretAccessKey": secret})
    }

    /// What curl finds there, sorted.
    pub fn keys(&self) -> Vec<String> {
        let page = curl(&[], "?list-type=2").stdout;
        let mut keys = Vec::from_iter(page.split("<Key>").skip(1).map(|it| it.split('<').next().unwrap().to_owned()));
        keys.sort();
        keys
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        self.stop();
    }
}

fn curl(arguments: &[&str], path: &str) -> Ran {
    let mut curl = Command::new("curl");
    curl.args(["-sSf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("keeper:{SECRET}")]);
    curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(arguments);
    curl.arg(format!("http://{OPERATOR}:8333/vault{path}")).ran()
}
