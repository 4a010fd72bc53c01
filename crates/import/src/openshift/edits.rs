//! A node group's `edits`, which the installer makes to node-config.yaml one after another.

use kubeplumb_catalog::Component;

use crate::data::{Data, Kind, Origin};
use crate::draft::{Draft, Topic};
use crate::{flags, input};

const ARGUMENTS: &str = "kubeletArguments";
const QUOTA: &str = "volumeConfig.localQuota.perFSGroup";
const AS_FLAGS: [(&str, &str); 7] = [
    ("servingInfo.minTLSVersion", "tls-min-version"),
    ("servingInfo.cipherSuites", "tls-cipher-suites"),
    ("masterClientConnectionOverrides.qps", "kube-api-qps"),
    ("masterClientConnectionOverrides.burst", "kube-api-burst"),
    ("masterClientConnectionOverrides.contentType", "kube-api-content-type"),
    ("authConfig.authenticationCacheTTL", "authentication-token-webhook-cache-ttl"),
    ("authConfig.authorizationCacheTTL", "authorization-webhook-cache-authorized-ttl"),
];
const TOP_LEVEL_KEYS: &str = "allowDisabledDocker authConfig dnsBindAddress dnsDomain dnsIP dnsNameservers \
    dnsRecursiveResolvConf dockerConfig enableUnidling imageConfig iptablesSyncPeriod kubeletArguments \
    masterClientConnectionOverrides masterKubeConfig networkConfig networkPluginName nodeIP nodeName \
    podManifestConfig proxyArguments servingInfo volumeConfig volumeDirectory";

/// Each dotted key that was edited, with its list of values.
type Edited = Vec<(String, Vec<Data>)>;

pub fn translate(draft: &mut Draft, group: &str, edits: &[Data]) {
    let mut edited = Edited::new();
    for edit in edits {
        match (edit.get("key"), edit.entries().iter().find(|(name, _)| name == "value")) {
            (Some(key), Some((_, value))) => {
                let Some(path) = draft.text(key) else { continue };
                let options = ["key", "action", "value_type", "index", "curr_value", "curr_value_format"];
                options.iter().filter_map(|name| edit.get(name)).for_each(|option| draft.absorb(&option.origin));
                apply(draft, &mut edited, &path, &reparsed(value, edit), edit);
            }
            _ => draft.misshapen(edit, "a map with a `key` and a `value`"),
        }
    }
    for (path, values) in &edited {
        let renamed = AS_FLAGS.iter().find(|(known, _)| known == path).map(|(_, flag)| *flag);
        let (top, rest) = path.split_once('.').unwrap_or((path, ""));
        let mut report = |rule, cause: &str, help: &str| {
            values
                .iter()
                .for_each(|value| draft.warn(rule, &value.origin, format!("the edit of `{path}` {cause}"), help));
        };
        match (top, rest, renamed) {
            (ARGUMENTS, "node-labels", _) => report(
                "no-effect",
                "never had any effect: the installer replaces it with the group's `labels`",
                "add them to the group's `labels` if you want them",
            ),
            (ARGUMENTS, flag, _) | (_, _, Some(flag)) if !flag.is_empty() => {
                flags::translate(draft, group, Component::Kubelet, flag, values);
            }
            _ if path == QUOTA => draft.copy(&format!("{group}.emptyDirQuota"), "perFSGroup", values.last()),
            _ if TOP_LEVEL_KEYS.split(' ').any(|known| known == top) => {
                report("not-imported", "has no counterpart in a spec", "check whether you rely on it");
            }
            _ => report(
                "no-effect",
                "never had any effect: node-config.yaml has no such key",
                &format!("a kubelet flag needed `{ARGUMENTS}.` before it; if you want it now, add it under `kubelet`"),
            ),
        }
    }
}

/// The installer reads text as YAML once more, unless it is told not to.
fn reparsed(value: &Data, edit: &Data) -> Data {
    let is_text = edit.get("value_type").and_then(Data::text).is_some_and(|kind| kind.contains("str"));
    match &value.kind {
        Kind::Text(text) if !is_text && !crate::secrets::holds_secret(text) => {
            input::yaml(text, &value.origin, &mut Vec::new())
                .map_or_else(|_| value.clone(), |parsed| placed(parsed, &value.origin))
        }
        _ => value.clone(),
    }
}

/// All its parts are the one value that was written.
fn placed(data: Data, origin: &Origin) -> Data {
    let kind = match data.kind {
        Kind::List(items) => Kind::List(items.into_iter().map(|item| placed(item, origin)).collect()),
        Kind::Map(entries) => Kind::Map(entries.into_iter().map(|(key, it)| (key, placed(it, origin))).collect()),
        scalar => scalar,
    };
    Data::new(kind, origin)
}

fn apply(draft: &mut Draft, edited: &mut Edited, path: &str, value: &Data, edit: &Data) {
    let action = edit.get("action").and_then(Data::text).unwrap_or_default();
    let indexed = pattern!(r"^(.*)\[([0-9]+)\]$").captures(path).map(|found| found.extract().1);
    let (path, index) = indexed.map_or((path, None), |[path, index]| (path, index.parse::<usize>().ok()));
    let mut replaced = Vec::new();
    if index.is_none() && !["append", "update"].contains(&&*action) {
        let is_under = |key: &str| key.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        replaced.extend(edited.extract_if(.., |(key, _)| is_under(key)).flat_map(|(_, values)| values));
    }
    if value.is_map() {
        let plain = Data::new(Kind::Null, &edit.origin);
        value.entries().iter().for_each(|(key, inner)| apply(draft, edited, &format!("{path}.{key}"), inner, &plain));
    } else {
        let place = edited.iter().position(|(key, _)| key == path).unwrap_or_else(|| {
            edited.push((path.into(), Vec::new()));
            edited.len() - 1
        });
        let values = &mut edited[place].1;
        let target = index.or_else(|| match edit.get("curr_value").and_then(Data::text) {
            _ if action != "update" => None,
            Some(current) => values.iter().position(|value| value.text().as_ref() == Some(&current)),
            None => edit.get("index")?.count().map(|index| index as usize),
        });
        match target.and_then(|index| values.get_mut(index)) {
            Some(old) => replaced.push(std::mem::replace(old, value.clone())),
            None if action == "update" && edit.get("curr_value").is_some() => {
                let message = format!("the edit of `{path}` replaces a value that no earlier edit set");
                draft.warn("no-effect", &value.origin, message, "if you want the new value, add it to the spec");
            }
            None => values.extend_from_slice(value.items()),
        }
    }
    replaced.iter().for_each(|old| draft.note(Topic::OVERRIDDEN, &old.origin));
}
