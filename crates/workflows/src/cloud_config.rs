//! The cloud config: what the driver derives, with the spec's `cloudConfig` added, as doctor's rules accept it.

use anyhow::Result;
use kubeplumb_clouds::{ConfigKey, Found, HAS_VOLUME_DRIVER};
use kubeplumb_cluster::ReleaseHistory;
use kubeplumb_plan::InvalidSpec;
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Cloud, CloudKind, CloudSetting, Provider, Spec};
use kubeplumb_syntax::{Diagnostic, Location, Severity, gcfg};

const OPEN: &str = "(made by apply)";
const LONGEST_SHOWN: usize = 1024;
/// Any of these beside the cluster's own credential would beat or spoil it.
const OPENSTACK_LOGIN: [&str; 9] =
    ["user", "tenant-", "domain-", "trust", "application-credential-", "use-clouds", "cloud", "auth-", "token"];

pub struct Config {
    pub text: String,
    pub masked: String,
    /// Each section and key that is short and no secret, with its values.
    pub keys: Vec<((String, String), Vec<String>)>,
    /// It names something that `apply` has yet to make.
    pub is_open: bool,
}

/// With the place in the spec that it comes from.
type Line<'a> = (ConfigKey, Option<&'a Location>);

impl Config {
    pub fn new(spec: &Spec, found: &Found) -> Result<Option<Self>, InvalidSpec> {
        let Some(cloud) = spec.provider.cloud() else { return Ok(None) };
        let mut derived = kubeplumb_clouds::driver(spec, cloud, "", found).config(found);
        derived.retain(|own| !own.is_default || spec.cloud_config.iter().all(|it| !is_of(own, &it.section, &it.key)));
        let mut lines: Vec<Line> = derived.iter().map(|entry| (entry.clone(), None)).collect();
        let mut errors = Vec::new();
        for setting in &spec.cloud_config {
            let own: Vec<&ConfigKey> =
                derived.iter().filter(|entry| is_of(entry, &setting.section, &setting.key)).collect();
            errors.extend(contradiction(cloud, setting, &own, !found.0.is_empty()));
            // Until the derived value is known, the given one is at least judged by its form.
            let is_open = own.iter().all(|entry| entry.value.is_none());
            lines.retain(|(entry, at)| !(is_open && at.is_none() && is_of(entry, &setting.section, &setting.key)));
            let added = setting.values.iter().filter(|_| is_open);
            lines.extend(
                added.map(|value| (ConfigKey::known(&setting.section, &setting.key, value), Some(&setting.at))),
            );
        }
        let sections: Vec<String> = lines.iter().map(|(entry, _)| entry.section.clone()).collect();
        lines.sort_by_key(|(entry, _)| sections.iter().position(|section| is_same_section(section, &entry.section)));

        let is_open = derived.iter().any(|entry| entry.value.is_none());
        let (text, places) = write(&lines, false);
        let judged = kubeplumb_doctor::check_file(&format!("{}.conf", cloud.name()), text.as_bytes(), None);
        for finding in judged.into_iter().flat_map(|report| report.findings).filter(|it| it.severity != Severity::Note)
        {
            let written_at = places.get(finding.at.line.saturating_sub(1)).copied().flatten();
            if let Some(at) = written_at.or(spec.declared.get(&cloud.key).filter(|_| !is_open)) {
                errors.push(Diagnostic::error(finding.rule, at.clone(), finding.message, finding.help));
            }
        }
        if !errors.is_empty() {
            return Err(InvalidSpec(errors));
        }
        let public = lines.chunk_by(|(a, _), (b, _)| is_of(a, &b.section, &b.key)).filter(|key| is_shown(key));
        let key = |lines: &[Line]| {
            let values = lines.iter().map(|(entry, _)| entry.value.as_deref().unwrap_or(OPEN).to_owned());
            ((lines[0].0.section.clone(), lines[0].0.key.clone()), values.collect())
        };
        Ok(Some(Self { keys: public.map(key).collect(), masked: write(&lines, true).0, text, is_open }))
    }
}

/// What is known of the cloud to a viewer, who cannot read what has been found.
pub fn as_published(spec: &Spec, history: &ReleaseHistory) -> Found {
    let Provider::Cloud(cloud @ Cloud { kind: CloudKind::Aws(_) | CloudKind::Gce(_), .. }) = &spec.provider else {
        return Found::default();
    };
    let bundle = history.newest().and_then(|release| history.bundle(release.groups.get(CONTROL_PLANE_GROUP)?).ok());
    let has = bundle.is_some_and(|bundle| bundle.settings.contains_key(&format!("{}.volumeDriver", cloud.key)));
    Found([(HAS_VOLUME_DRIVER.into(), has.to_string())].into())
}

/// A secret or a bundle of certificates is proved only by the whole file's digest.
fn is_shown(key: &[Line]) -> bool {
    key.iter().all(|(entry, _)| !entry.is_secret && entry.value.as_ref().is_none_or(|it| it.len() <= LONGEST_SHOWN))
}

/// A section's name is the same in any case, and a subsection's is not.
fn is_same_section(a: &str, b: &str) -> bool {
    let [(a, a_rest), (b, b_rest)] = [a, b].map(|header| header.split_once(' ').unwrap_or((header, "")));
    a.eq_ignore_ascii_case(b) && a_rest == b_rest
}

fn is_of(entry: &ConfigKey, section: &str, key: &str) -> bool {
    is_same_section(&entry.section, section) && entry.key.eq_ignore_ascii_case(key)
}

fn contradiction(cloud: &Cloud, setting: &CloudSetting, own: &[&ConfigKey], was_asked: bool) -> Option<Diagnostic> {
    let CloudSetting { section, key, values, at } = setting;
    let lower = key.to_lowercase();
    let is_global = is_same_section(section, "Global");
    let is_same = |(derived, given): (&&ConfigKey, &String)| {
        // What is open although the cloud was asked has yet to be made, so nobody can know it.
        let derived = derived.value.as_deref().unwrap_or(if was_asked { OPEN } else { given });
        derived == given || gcfg::boolean(derived).is_some_and(|switch| gcfg::boolean(given) == Some(switch))
    };
    let cause = match (cloud.name(), lower.as_str()) {
        _ if !own.is_empty() && own.len() == values.len() && own.iter().zip(values).all(is_same) => return None,
        _ if !own.is_empty() && !own[0].is_secret => {
            let derived: Vec<&str> = own.iter().map(|entry| entry.value.as_deref().unwrap_or(OPEN)).collect();
            format!("contradicts the rest of the spec, from which it is `{}`", derived.join("`, `"))
        }
        ("openstack", _) if is_global && OPENSTACK_LOGIN.iter().any(|start| lower.starts_with(start)) => {
            "would replace or spoil the cluster's own credential".into()
        }
        ("aws", "zone" | "kubernetesclustertag") | ("gce", "local-zone" | "regional") if is_global => {
            "would override where the spec puts the cluster".into()
        }
        _ => return None,
    };
    let message = format!("`cloudConfig.{section}.{key}` {cause}");
    Some(Diagnostic::error("conflict", at.clone(), message, "remove it: kubeplumb derives it"))
}

/// Also returns where each line of the text comes from.
fn write<'a>(lines: &[Line<'a>], masks: bool) -> (String, Vec<Option<&'a Location>>) {
    let mut written = Vec::new();
    for section in lines.chunk_by(|(a, _), (b, _)| is_same_section(&a.section, &b.section)) {
        written.extend((!written.is_empty()).then_some((String::new(), None)));
        written.push((format!("[{}]", section[0].0.section), section[0].1));
        for (ConfigKey { key, value, is_secret, .. }, at) in section {
            let value = if masks && *is_secret { "(secret)" } else { value.as_deref().unwrap_or(OPEN) };
            written.push((format!("{key} = {}", gcfg::quote(value)), *at));
        }
    }
    written.into_iter().map(|(line, at)| (line + "\n", at)).unzip()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(added: &str, found: &[(&str, &str)]) -> Config {
        let text = format!(
            "{{apiVersion: kubeplumb/v1, kind: Cluster, name: c, kubernetes: '1.34', provider: {{openstack: {{}}}}, \
             defaults: {{machine: {{type: t, image: i}}}}, cloudConfig: {{LoadBalancer: {{{added}}}}}}}"
        );
        let spec = kubeplumb_spec::parse("", &text, ".".as_ref()).spec.unwrap();
        let found = Found(found.iter().map(|&(key, value)| (key.into(), value.into())).collect());
        Config::new(&spec, &found).unwrap().unwrap()
    }

    #[test]
    fn a_bundle_of_certificates_is_in_the_file_and_not_in_the_proof() {
        let config = config("", &[("cafilecontents", &"A".repeat(220 << 10))]);
        assert!(config.text.len() > 220 << 10 && format!("{:?}", config.keys).len() < 1024);
    }

    #[test]
    fn services_get_a_monitor_unless_the_spec_says_otherwise() {
        for (added, value) in [("", "true"), ("Create-Monitor: false", "false")] {
            let text = config(added, &[("enabled", "true")]).text.to_lowercase();
            let lines = Vec::from_iter(text.lines().filter(|line| line.starts_with("create-monitor")));
            assert_eq!(lines, [format!("create-monitor = {value}")]);
        }
    }
}
