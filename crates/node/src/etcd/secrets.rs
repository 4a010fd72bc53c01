//! How Secrets lie in etcd.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::members::{OWN, call, client};

#[derive(Default)]
pub struct SecretCount {
    pub encrypted: usize,
    pub plain: usize,
    /// The encrypted ones, by their key's name.
    by_key: BTreeMap<Vec<u8>, usize>,
}

impl SecretCount {
    pub fn with_other_key(&self, name: &str) -> usize {
        self.encrypted - self.by_key.get(name.as_bytes()).unwrap_or(&0)
    }
}

pub async fn count_secrets() -> Result<SecretCount> {
    let (client, mut count) = (client(OWN).await?, SecretCount::default());
    let (mut from, end) = (b"/registry/secrets/".to_vec(), BASE64_STANDARD.encode("/registry/secrets0"));
    loop {
        let page =
            call(&client, "kv/range", &json!({"key": BASE64_STANDARD.encode(&from), "range_end": end, "limit": 50}))
                .await?;
        for entry in page["kvs"].as_array().into_iter().flatten() {
            let decoded = |part| BASE64_STANDARD.decode(entry[part].as_str()?).ok();
            let (key, value) = decoded("key").zip(decoded("value")).context("etcd gave a damaged entry")?;
            *(if value.starts_with(b"k8s:enc:") { &mut count.encrypted } else { &mut count.plain }) += 1;
            // As in `k8s:enc:secretbox:v1:NAME:`.
            if let Some(name) = value.strip_prefix(b"k8s:enc:").and_then(|rest| rest.split(|it| *it == b':').nth(2)) {
                *count.by_key.entry(name.to_vec()).or_default() += 1;
            }
            from = [key, vec![0]].concat();
        }
        if page["more"] != true {
            return Ok(count);
        }
    }
}
