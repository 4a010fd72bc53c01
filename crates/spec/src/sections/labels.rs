use crate::findings::Problem;
use crate::formats::{Format, is_dns_name, made_of};
use crate::shape::Shape;

const SET_BY_KUBERNETES: [&str; 6] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "node-role.kubernetes.io/control-plane",
];

pub const KEY: Format =
    Format::new("a name of at most 63 letters, digits and inner `-_.`, after an optional `domain/`", "tier", |key| {
        let (domain, name) = key.split_once('/').unwrap_or(("none", key));
        is_dns_name(domain) && is_name(name)
    });
pub const VALUE: Format =
    Format::new("at most 63 letters, digits and inner `-_.`", "compute", |value| value.is_empty() || is_name(value));

const LABEL: Format = KEY.vetted(|key| {
    let problem =
        || Problem::new("owned-setting", "is owned by the kubelet or kubeadm, which sets it itself", "remove it");
    SET_BY_KUBERNETES.contains(&key).then(problem).or_else(|| kubeplumbs_own(key))
});

pub fn shape() -> Shape {
    Shape::map(&LABEL, Shape::Text(&VALUE))
}

pub fn kubeplumbs_own(key: &str) -> Option<Problem> {
    key.contains("kubeplumb").then(|| Problem::owned("choose a key without `kubeplumb` in it"))
}

fn is_name(name: &str) -> bool {
    made_of(name, "-_.") && name.len() <= 63 && name.trim_matches(['-', '_', '.']) == name
}
