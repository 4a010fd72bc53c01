//! moto, mended where it differs from AWS.

use std::ops::Deref;

use serde_json::{Value, json};

use super::server::{self, Server};

pub struct Aws(pub Server);

pub fn install() {
    server::install();
}

pub fn start() -> Aws {
    Aws(Server::start(&[
        ("aws.py", include_str!("python/aws.py")),
        ("aws_gaps.py", include_str!("python/aws_gaps.py")),
        ("aws_rights.py", include_str!("python/aws_rights.py")),
        ("aws_stacks.py", include_str!("python/aws_stacks.py")),
    ]))
}

impl Aws {
    pub fn env(&self) -> Vec<(String, String)> {
        let absent = self.path("absent");
        let variables = [
            ("AWS_ENDPOINT_URL", &*self.url),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", &absent),
            ("AWS_SHARED_CREDENTIALS_FILE", &absent),
            ("NO_PROXY", "127.0.0.1"),
        ];
        variables.map(|(name, value)| (name.into(), value.into())).into()
    }

    pub fn provider(&self) -> Value {
        json!({"aws": {"region": "us-east-1", "keypair": "testkey", "allowFrom": "0.0.0.0/0"}})
    }

    pub fn defaults(&self) -> Value {
        json!({
            "zones": ["us-east-1a", "us-east-1b", "us-east-1c"],
            "machine": {"type": "m6i.xlarge", "image": "ami-0123456789abcdef0"},
        })
    }

    /// What cfn-lint has against the templates that were sent.
    pub fn lint(&self) -> Vec<String> {
        serde_json::from_value(self.control("lint", json!([]))).unwrap()
    }
}

impl Deref for Aws {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}
