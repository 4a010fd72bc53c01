//! The images of the clouds' controllers and volume drivers. Not every release has one, so no tag is guessed.

use kubeplumb_protocol::cloud::CONTROLLER;
use kubeplumb_spec::CloudKind;

pub const EBS: &str = "provider-aws/aws-ebs-csi-driver:v1.58.0";
pub const PD: &str = "cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver:v1.22.1";

/// By Kubernetes' minor version: the tags of OpenStack, AWS and GCE.
const TAGS: [(u32, [&str; 3]); 4] = [
    (33, ["v1.33.1", "v1.33.4", "v33.4.0"]),
    (34, ["v1.34.1", "v1.34.3", "v34.2.0"]),
    (35, ["v1.35.0", "v1.35.2", "v35.0.8"]),
    (36, ["v1.36.0", "v1.36.1", "v36.0.7"]),
];

/// A later minor gets the newest, since a controller may be older than the API server.
fn tags(minor: u32) -> [&'static str; 3] {
    TAGS.iter().rfind(|(first, _)| *first <= minor).unwrap_or(&TAGS[0]).1
}

pub fn controller(cloud: &CloudKind, minor: u32) -> String {
    let [openstack, aws, gce] = tags(minor);
    match cloud {
        CloudKind::OpenStack(_) => format!("provider-os/openstack-{CONTROLLER}:{openstack}"),
        CloudKind::Aws(_) => format!("provider-aws/{CONTROLLER}:{aws}"),
        CloudKind::Gce(_) => format!("cloud-provider-gcp/{CONTROLLER}:{gce}"),
    }
}

pub fn cinder(minor: u32) -> String {
    format!("provider-os/cinder-csi-plugin:{}", tags(minor)[0])
}

/// `architecture` is as Rust names it.
pub fn gce_has_controller(minor: u32, architecture: &str) -> bool {
    minor >= 34 || architecture == "x86_64"
}

#[test]
fn only_published_images_are_named() {
    let aws = |minor| controller(&CloudKind::Aws(Default::default()), minor).rsplit(':').next().map(String::from);
    assert_eq!([34, 36, 37].map(|minor| aws(minor).unwrap()), ["v1.34.3", "v1.36.1", "v1.36.1"]);
    assert!(cinder(33).ends_with(":v1.33.1"));
    assert!(
        !gce_has_controller(33, "aarch64") && gce_has_controller(34, "aarch64") && gce_has_controller(33, "x86_64")
    );
}
