//! The cloud's part of a bundle: the kubelet's providerID, and on the control plane the controller with its config.

use kubeplumb_protocol::cloud::{ControllerProbe, Platform};
use kubeplumb_protocol::paths::{ADD_ONS, CLOUD_CONFIG};
use kubeplumb_protocol::{Content, File, Probe, Reader};
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Cloud, CloudKind, Flags, Spec};
use serde_json::Value;

use crate::Facts;
use crate::draft::{Draft, flag_value, secret_version};

/// What the cloud's driver has derived.
pub struct CloudFacts<'a> {
    pub config: String,
    /// Each section and key of it that is no secret, with its values.
    pub keys: Vec<((String, String), Vec<String>)>,
    pub controller_flags: Vec<(&'static str, String)>,
    pub volume_driver: Option<&'static str>,
    /// The objects to run, given the name of the config's Secret.
    pub add_ons: &'a dyn Fn(&str) -> Vec<Value>,
}

pub fn kubelet_flags(spec: &Spec) -> Flags {
    spec.provider.cloud().map(|_| ("cloud-provider".into(), vec!["external".into()])).into_iter().collect()
}

pub fn platform(cloud: &Cloud) -> Platform {
    match &cloud.kind {
        CloudKind::OpenStack(_) => Platform::OpenStack,
        CloudKind::Aws(_) => Platform::Aws,
        CloudKind::Gce(gce) => Platform::Gce { project: gce.project.clone() },
    }
}

pub fn render(draft: &mut Draft, spec: &Spec, facts: &Facts) {
    let Some((cloud, derived)) = spec.provider.cloud().zip(facts.cloud.as_ref()) else { return };
    let probe = Probe::ProviderId(platform(cloud));
    draft.declare("kubelet.providerID", "the machine's own", probe).readers = [Reader::Kubelet].into();
    draft.declare(format!("{}.podMetadata", cloud.key), cloud.pod_metadata, Probe::PodMetadata);
    if let Some(driver) = derived.volume_driver {
        let probe = Probe::AddOn { container: format!("{driver}-csi-node") };
        draft.declare(format!("{}.volumeDriver", cloud.key), driver, probe);
    }
    if draft.bundle.group == CONTROL_PLANE_GROUP {
        controller(draft, spec, derived, facts.salt);
    }
}

fn controller(draft: &mut Draft, spec: &Spec, derived: &CloudFacts, salt: &str) {
    let content = draft.secrets.add(salt, CONTROL_PLANE_GROUP, CLOUD_CONFIG, derived.config.as_bytes());
    let version = secret_version(&content);
    draft.bundle.files.insert(CLOUD_CONFIG.into(), File { content, mode: 0o600, readers: [].into() });
    // Another config is another Secret, and so other pods.
    let add_ons = Value::from((derived.add_ons)(&format!("cloud-config-{version}")));
    let content = Content::Text(format!("{add_ons:#}\n"));
    draft.bundle.files.insert(ADD_ONS.into(), File { content, mode: 0o644, readers: [].into() });

    let mut declare = |name: String, declared: Value, probe, file: &str| {
        draft.declare(name, declared, Probe::CloudController(probe)).file = Some(file.into());
    };
    declare("cloudConfig".into(), format!("secret, version {version}").into(), ControllerProbe::Config, CLOUD_CONFIG);
    for ((section, key), values) in derived.keys.clone() {
        let name = format!("cloudConfig.{section}.{key}");
        declare(name, flag_value(&values), ControllerProbe::ConfigKey { section, key }, CLOUD_CONFIG);
    }
    for &(name, ref value) in &derived.controller_flags {
        let probe = ControllerProbe::Flag { name: name.into() };
        declare(format!("cloudController.flags.{name}"), value.as_str().into(), probe, ADD_ONS);
    }
    if let Some(image) = &spec.cloud_controller_image {
        declare("images.cloudController".into(), image.as_str().into(), ControllerProbe::Image, ADD_ONS);
    }
}
