use crate::formats::{Format, LOCAL_PATH, made_of};
use crate::shape::{Record, Shape};

const REPOSITORY: Format =
    Format::new("a registry's host, then perhaps a path, with no scheme", "registry.example.com/k8s", |text| {
        text.split('/').all(|part| made_of(part, ".:_-")) && !text.contains(|c: char| c.is_ascii_uppercase())
    });
const ETCD_TAG: Format = Format::new("a tag that starts with etcd's version", "3.5.16-0", |text| {
    made_of(text, "._-") && text.trim_start_matches('v').starts_with("3.")
});
const IMAGE: Format = Format::new("an image's full name", "registry.example.com/controller:v1.34.1", |text| {
    text.contains('/') && text.split('/').all(|part| made_of(part, ".:_-@"))
});

pub fn shape() -> Record {
    Record::new("a key of `images`")
        .described("archives", Shape::one_or_list(Shape::Text(&LOCAL_PATH)), "Image archives to load on every node.")
        .described("repository", Shape::Text(&REPOSITORY), "Where Kubernetes' and flannel's images come from.")
        .described("etcdTag", Shape::Text(&ETCD_TAG), "The tag of etcd's image, in place of kubeadm's choice.")
        .described("cloudController", Shape::Text(&IMAGE), "The cloud controller's image, in place of upstream's.")
}
