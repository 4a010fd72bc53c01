use crate::findings::{Findings, Problem};
use crate::formats::{Format, LOCAL_PATH, made_of};
use crate::shape::{Record, Shape};
use crate::target::{FIRST_TO_NEED_ETCD_3_6, Target};
use crate::tree::Item;

const REPOSITORY: Format =
    Format::new("a registry's host, then perhaps a path, with no scheme", "registry.example.com/k8s", |text| {
        text.split('/').all(|part| made_of(part, ".:_-")) && !text.contains(|c: char| c.is_ascii_uppercase())
    });
const ETCD_TAG: Format = Format::new("a tag that starts with etcd's version", "3.6.8-0", |text| {
    made_of(text, "._-") && text.trim_start_matches('v').starts_with("3.")
});
const IMAGE: Format = Format::new("an image's full name", "registry.example.com/controller:v1.34.1", |text| {
    text.contains('/') && text.split('/').all(|part| made_of(part, ".:_-@"))
});

pub fn shape() -> Record {
    Record::new("a key of `images`")
        .described("archives", Shape::one_or_list(Shape::Text(&LOCAL_PATH)), "Image archives to load on every node.")
        .described("repository", Shape::Text(&REPOSITORY), "Where the cluster's own images come from.")
        .described("etcdTag", Shape::Text(&ETCD_TAG), "The tag of etcd's image, in place of kubeadm's choice.")
        .described("cloudController", Shape::Text(&IMAGE), "The cloud controller's image, in place of upstream's.")
}

pub fn check_etcd(spec: &Item, target: Target, findings: &mut Findings) {
    if let Target::Minor { minor: minor @ FIRST_TO_NEED_ETCD_3_6.., etcd: etcd @ ..6 } = target
        && let Some(tag) = spec.find(&["images", "etcdTag"])
    {
        let cause = format!("is of etcd 3.{etcd}, which does not start with the flags that kubeadm 1.{minor} gives it");
        findings.refuse("images.etcdTag", &tag.at, Problem::new("conflict", cause, "remove it, or name a tag of 3.6"));
    }
}
