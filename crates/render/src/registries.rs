//! Each registry's `hosts.toml`, which containerd reads at each pull, and the logins that the kubelet sends with its own.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_protocol::paths::{CONTAINERD_HOSTS, KUBELET_CREDENTIALS};
use kubeplumb_protocol::{Content, File, Probe, Reader, sha256};
use kubeplumb_spec::{Containerd, Group};
use kubeplumb_syntax::Diagnostic;
use serde_json::{Map, Value, json};

use crate::Facts;
use crate::containerd::to_toml;
use crate::draft::{Draft, HEADER, secret_version};

pub fn render(draft: &mut Draft, group: &Group, facts: &Facts) -> Vec<Diagnostic> {
    let Containerd { mirrors, registries, .. } = &group.containerd;
    let (mut errors, mut tables, mut logins) = (Vec::new(), BTreeMap::new(), Map::new());
    for (host, registry) in registries {
        let (name, mut table, mut parts) = (format!("containerd.registries.{host}"), json!({}), Vec::new());
        if let Some(pem) = &registry.ca {
            let path = format!("{CONTAINERD_HOSTS}/{host}/kubeplumb-{:.8}.crt", sha256(pem));
            draft
                .bundle
                .files
                .insert(path.clone(), File { content: Content::from(pem.clone()), mode: 0o644, readers: [].into() });
            table["ca"] = path.into();
            parts.push(format!("the CA with sha256 {:.12}", sha256(pem)));
        }
        if let Some((username, source)) = &registry.login {
            let password = (facts.read_secret)(source).map_err(|cause| {
                let (at, message) =
                    (group.origins[&name].at.clone(), format!("the password for {host} cannot be read: {cause}"));
                errors.push(Diagnostic::error("secret-unreadable", at, message, "make it available to this command"));
            });
            let password = String::from_utf8_lossy(&password.unwrap_or_default()).into_owned();
            let password = password.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            let login = BASE64_STANDARD.encode(format!("{username}:{password}"));
            // The kubelet's logins reach neither a mirror, nor the pull of the sandbox's image.
            table["header"] = json!({"authorization": format!("Basic {login}")});
            logins.insert(host.clone(), json!({"auth": login}));
        }
        parts.extend(registry.override_path.then(|| "mirrors with their whole path".into()));
        tables.insert(host.as_str(), (table, parts));
    }

    for host in BTreeSet::from_iter(mirrors.keys().chain(registries.keys())) {
        let path = format!("{CONTAINERD_HOSTS}/{host}/hosts.toml");
        let mirror = |url: &String| {
            let host = url.split('/').nth(2).unwrap_or_default();
            let mut table = tables.get(host).map_or(json!({}), |(table, _)| table.clone());
            table["capabilities"] = json!(["pull", "resolve"]);
            if registries.get(host).is_some_and(|registry| registry.override_path) {
                table["override_path"] = true.into();
            }
            json!({"host": {url: table}})
        };
        let own = tables.get(host.as_str());
        // One table at a time, because containerd tries them in the file's order.
        let parts: Vec<Value> = own
            .map(|(table, _)| table.clone())
            .into_iter()
            .chain(mirrors.get(host).into_iter().flatten().map(mirror))
            .collect();
        let text: String = parts.iter().map(to_toml).collect();
        // containerd 1.6 takes a file with no `host` table for a damaged one.
        let text = if mirrors.contains_key(host) { text } else { text + "[host]\n" };
        draft.generate(&path, &text, None);
        let mut version = String::new();
        if parts.iter().any(|table| table.to_string().contains("\"authorization\":")) {
            version = secret_version(&add_secret(draft, &path, &format!("{HEADER}{text}"), None, facts));
        }
        let probe = Probe::Mirror { path: path.clone() };
        if let Some(urls) = mirrors.get(host) {
            draft.declare(format!("containerd.mirrors.{host}"), urls.as_slice(), probe.clone()).file =
                Some(path.clone());
        }
        if let Some((_, parts)) = own {
            let login = registries[host]
                .login
                .iter()
                .map(|(username, _)| format!("a password for {username}, version {version}"));
            let declared = Vec::from_iter(parts.iter().cloned().chain(login)).join(", ");
            draft.declare(format!("containerd.registries.{host}"), declared, probe).file = Some(path);
        }
    }
    if !logins.is_empty() {
        // The kubelet remembers its logins for five minutes, so it restarts.
        add_secret(draft, KUBELET_CREDENTIALS, &json!({"auths": logins}).to_string(), Some(Reader::Kubelet), facts);
    }
    errors
}

fn add_secret(draft: &mut Draft, path: &str, text: &str, reader: Option<Reader>, facts: &Facts) -> Content {
    let content = draft.secrets.add(facts.salt, &draft.bundle.group, path, text.as_bytes());
    let file = File { content: content.clone(), mode: 0o600, readers: reader.into_iter().collect() };
    draft.bundle.files.insert(path.into(), file);
    content
}
