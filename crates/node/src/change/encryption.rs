//! Restoring a file does not decrypt what was written meanwhile, so keys must change in stages.

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::Bundle;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Target;
use crate::disk::Disk;

#[derive(Default, Deserialize)]
struct Configuration {
    resources: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    resources: Vec<String>,
    providers: Vec<Map<String, Value>>,
}

pub fn check(old: &Bundle, target: &Target, disk: &dyn Disk) -> Result<()> {
    // A node's first bundle has no data to lose.
    if !old.is_control_plane() {
        return Ok(());
    }
    let path = |bundle: &Bundle| Some(bundle.settings.get(Bundle::ENCRYPTION)?.declared.as_str()?.to_owned());
    let on_disk = |path: &str| fs_err::read(disk.locate(path));
    // Where the old file is lost, writing it again is the repair.
    let before = match path(old).map(|path| on_disk(&path).ok().and_then(|bytes| parse(&bytes).ok())) {
        Some(None) => return Ok(()),
        Some(Some(configuration)) => configuration,
        None => Configuration::default(),
    };
    let after = match path(target.bundle) {
        None => Configuration::default(),
        Some(path) => match target.bundle.files.get(&path).and_then(|file| target.secrets.bytes(&file.content)) {
            Some(bytes) => parse(bytes)?,
            None => parse(&on_disk(&path)?)?,
        },
    };
    check_step(&before, &after)
}

fn parse(bytes: &[u8]) -> Result<Configuration> {
    // The parser's own message would quote the keys.
    serde_saphyr::from_slice(bytes)
        .ok()
        .context("the file for encryption-provider-config is no EncryptionConfiguration")
}

fn check_step(before: &Configuration, after: &Configuration) -> Result<()> {
    for resource in before.resources.iter().chain(&after.resources).flat_map(|rule| &rule.resources) {
        let (old, new) = (before.keys(resource), after.keys(resource));
        ensure!(
            old.contains(&new[0]),
            "{resource} would be written in a way that a rollback could not read: \
             first apply with the new key or provider listed second, then move it to the front"
        );
        ensure!(
            new.contains(&old[0]),
            "{resource} are written with a key or provider that this change drops: first apply with it \
             listed second, rewrite every such object, and only then remove it"
        );
    }
    Ok(())
}

impl Configuration {
    /// The ways in which a resource can be read. It is written in the first.
    fn keys(&self, resource: &str) -> Vec<Value> {
        let group = resource.split_once('.').map_or("", |(_, group)| group);
        let covers = |name: &String| name == resource || name == "*.*" || name.strip_prefix("*.") == Some(group);
        let rules = self.resources.iter().filter(|rule| rule.resources.iter().any(covers));
        let keys: Vec<Value> = rules
            .flat_map(|rule| rule.providers.iter().flatten())
            .flat_map(|(provider, settings)| match settings["keys"].as_array() {
                Some(keys) => keys.iter().map(|key| json!([provider, key])).collect(),
                None => vec![json!([provider, settings["name"]])],
            })
            .collect();
        if keys.is_empty() { vec![json!(["identity", null])] } else { keys }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(keys: &[&str]) -> Configuration {
        let provider = |&key: &&str| match key {
            "plain" => json!({"identity": {}}),
            _ => json!({"aescbc": {"keys": [{"name": "key", "secret": key}]}}),
        };
        let providers: Vec<_> = keys.iter().map(provider).collect();
        parse(json!({"resources": [{"resources": ["secrets"], "providers": providers}]}).to_string().as_bytes())
            .unwrap()
    }

    #[test]
    fn keys_may_change_in_stages() {
        let stages = [
            Configuration::default(),
            with(&["plain", "a"]),
            with(&["a", "plain"]),
            with(&["a", "b"]),
            with(&["b", "a"]),
        ];
        for pair in stages.windows(2) {
            check_step(&pair[0], &pair[1]).unwrap();
        }
    }

    #[test]
    fn a_step_that_could_strand_data_is_refused() {
        for (before, after, cause) in [
            (Configuration::default(), with(&["a", "plain"]), "a rollback could not read"),
            (with(&["a"]), with(&["b", "a"]), "a rollback could not read"),
            (with(&["a", "b"]), with(&["b"]), "this change drops"),
            (with(&["a", "plain"]), Configuration::default(), "this change drops"),
        ] {
            assert!(check_step(&before, &after).unwrap_err().to_string().contains(cause));
        }
    }
}
