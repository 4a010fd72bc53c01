//! The configuration files that components' flags name, such as an audit policy.

use kubeplumb_catalog::Component::{self, ApiServer, Kubelet};

use crate::Files;
use crate::config::{Config, Format};
use crate::document::Document;
use crate::files::{join, parent};
use crate::launch::Launch;
use crate::shape::Family;

#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    /// The file's `kind`, or a name for a plugin's file that has none of its own.
    pub name: &'static str,
    pub reader: Component,
    /// A flag with its dashes, or else the admission plugin whose configuration it is.
    pub named_by: &'static str,
    /// The first version that is known to exit on an unknown key.
    pub strict_from: u32,
}

const NEVER: u32 = u32::MAX;

const fn kind(name: &'static str, reader: Component, named_by: &'static str, strict_from: u32) -> Kind {
    Kind { name, reader, named_by, strict_from }
}

pub static KINDS: [Kind; 16] = [
    kind("Policy", ApiServer, "--audit-policy-file", NEVER),
    kind("AdmissionConfiguration", ApiServer, "--admission-control-config-file", 35),
    kind("PodSecurityConfiguration", ApiServer, "PodSecurity", 0),
    kind("Configuration", ApiServer, "EventRateLimit", NEVER),
    kind("ImagePolicy", ApiServer, "ImagePolicyWebhook", NEVER),
    kind("PodNodeSelector", ApiServer, "PodNodeSelector", NEVER),
    kind("PodTolerationRestriction", ApiServer, "PodTolerationRestriction", NEVER),
    kind("ResourceQuotaConfiguration", ApiServer, "ResourceQuota", NEVER),
    kind("WebhookAdmissionConfiguration", ApiServer, "MutatingAdmissionWebhook", NEVER),
    kind("WebhookAdmissionConfiguration", ApiServer, "ValidatingAdmissionWebhook", NEVER),
    kind("EncryptionConfiguration", ApiServer, "--encryption-provider-config", 33),
    kind("AuthenticationConfiguration", ApiServer, "--authentication-config", 0),
    kind("AuthorizationConfiguration", ApiServer, "--authorization-config", 0),
    kind("EgressSelectorConfiguration", ApiServer, "--egress-selector-config-file", 35),
    kind("TracingConfiguration", ApiServer, "--tracing-config-file", 35),
    kind("CredentialProviderConfig", Kubelet, "--image-credential-provider-config", 33),
];

pub fn of_launch(files: &dyn Files, launch: &Launch) -> Vec<Config> {
    let load = |path: &str| Document::load(files, &launch.view.host_path(path)?);
    let read = |kind: &'static Kind| {
        let path = &launch.line.given(kind.named_by.strip_prefix("--")?)?.value;
        Some(kind.configs(load(path)?, |named| load(&join(parent(path), named))))
    };
    KINDS.iter().filter(|kind| kind.reader == launch.component).filter_map(read).flatten().collect()
}

impl Kind {
    /// With those of its plugins, if it is an admission configuration. `load` reads a path that is written in it.
    pub fn configs(&'static self, document: Document, load: impl Fn(&str) -> Option<Document>) -> Vec<Config> {
        let config = |kind: &'static Kind, it| Config::named(Format::Named(kind), it, Family::Kubernetes, kind.name);
        // Two old plugins take the whole file, with no header.
        let whole = [("imagePolicy", "ImagePolicy"), ("podNodeSelectorPluginConfig", "PodNodeSelector")];
        let owns = |kind: &&Kind| whole.iter().any(|(key, name)| *name == kind.name && document.get(&[key]).is_some());
        if let Some(kind) = KINDS.iter().find(owns) {
            return vec![config(kind, document)];
        }
        let plugins = document.items(&["plugins"]).iter().filter_map(|plugin| {
            let kind =
                KINDS.iter().find(|kind| Some(kind.named_by) == plugin.get("name").and_then(|it| it.as_str()))?;
            let own = match plugin.get("configuration").filter(|inline| !inline.is_null()) {
                Some(inline) => Document::new(&document.path, Ok(vec![inline.clone()])),
                None => load(plugin.get("path")?.as_str()?)?,
            };
            Some(config(kind, own))
        });
        let mut configs: Vec<Config> = plugins.take(KINDS.len()).collect();
        configs.push(config(self, document));
        configs
    }
}
