//! A small GCE, which checks each request against Google's discovery documents.

use std::ops::Deref;

use serde_json::{Value, json};

use super::server::{self, Server};

pub struct Gce(pub Server);

pub fn install() {
    server::install();
}

pub fn start() -> Gce {
    Gce(Server::start(&[
        ("gce.py", include_str!("python/gce.py")),
        ("gce_compute.py", include_str!("python/gce_compute.py")),
        ("gce_discovery.py", include_str!("python/gce_discovery.py")),
    ]))
}

impl Gce {
    pub fn env(&self) -> Vec<(String, String)> {
        let variables = [
            // Its `token_uri` is this server.
            ("GOOGLE_APPLICATION_CREDENTIALS", self.path("key.json")),
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", format!("{}/compute/v1/", self.url)),
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM", format!("{}/iam/", self.url)),
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER", format!("{}/cloudresourcemanager/", self.url)),
            ("NO_PROXY", "127.0.0.1".into()),
        ];
        variables.map(|(name, value)| (name.into(), value)).into()
    }

    pub fn provider(&self) -> Value {
        json!({"gce": {"project": "example-project", "allowFrom": "0.0.0.0/0"}})
    }

    pub fn defaults(&self) -> Value {
        json!({
            "zones": ["us-central1-a", "us-central1-b", "us-central1-c"],
            "machine": {"type": "e2-standard-4", "image": "projects/debian-cloud/global/images/family/debian-12"},
        })
    }
}

impl Deref for Gce {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}
