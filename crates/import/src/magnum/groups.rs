//! The masters, the default workers and the other node groups.

use kubeplumb_catalog::Component;

use super::{Layers, options};
use crate::data::{Data, Kind, Origin, or_default};
use crate::draft::{CONTROL_PLANE, Draft, Need, Topic};
use crate::flags;

const DEFAULT_WORKERS: &str = "default-worker";
/// What Magnum's Heat templates take when they are given none.
const HEAT_FLAVOR: &str = "m1.small";
const OPTIONS: [(&str, Component); 3] = [
    ("kubeapi_options", Component::ApiServer),
    ("kubecontroller_options", Component::ControllerManager),
    ("kubescheduler_options", Component::Scheduler),
];

pub fn translate(draft: &mut Draft, whole: &Layers, cluster: Option<&Data>, node_groups: &[Data]) {
    let is_master = |group: &&Data| group.get("role").and_then(Data::text).as_deref() == Some("master");
    let (masters, workers): (Vec<&Data>, Vec<&Data>) = node_groups.iter().partition(is_master);
    control_plane(draft, whole, cluster.and_then(|it| it.get("master_count")), masters.first().copied());

    let is_default = |group: &Data| {
        let by_name = || group.get("name").and_then(Data::text).as_deref() == Some(DEFAULT_WORKERS);
        group.get("is_default").and_then(Data::is_on).unwrap_or_else(by_name)
    };
    // The cluster's count is of all its workers.
    let total = cluster.and_then(|cluster| cluster.get("node_count"));
    let listed = workers.iter().filter_map(|group| group.get("node_count")?.count()).fold(0, u32::saturating_add);
    let rest = total.map(|total| match total.count() {
        Some(count) => Data::new(Kind::Int(count.saturating_sub(listed).into()), &total.origin),
        None => total.clone(),
    });
    if !workers.iter().any(|group| is_default(group)) {
        let group = draft.unnamed_group(DEFAULT_WORKERS);
        worker_group(draft, &group, whole, None, rest.as_ref(), true);
    } else if let Some(rest) = rest.filter(|rest| rest.count() != Some(0)) {
        draft.leave_out(
            &rest.origin,
            "counts more workers than these node groups have",
            "give every node group's file",
        );
    } else {
        total.inspect(|total| draft.absorb(&total.origin));
    }
    for own in workers {
        let name = own.get("name").and_then(|name| Some((draft.text(name)?, &name.origin)));
        let (name, from) = name.unwrap_or(("workers".into(), &own.origin));
        let group = draft.group(&name, from);
        draft.absorb(from);
        worker_group(draft, &group, &whole.clone().under(own), Some(own), own.get("node_count"), is_default(own));
    }
}

fn control_plane(draft: &mut Draft, whole: &Layers, count: Option<&Data>, own: Option<&Data>) {
    let layers = own.into_iter().fold(whole.clone(), Layers::under);
    let of_own = |key| own.and_then(|own| own.get(key));
    let count = super::strongest(draft, of_own("node_count").into_iter().chain(count));
    draft.size(CONTROL_PLANE, "count", count, Need::new("the number of masters", "1"));
    of_own("role").inspect(|role| draft.absorb(&role.origin));
    let flavor = of_own("flavor_id").or_else(|| whole.field(draft, &["master_flavor_id"]));
    machines(draft, CONTROL_PLANE, &layers, flavor, own);

    for (label, flag) in
        [("admission_control_list", "enable-admission-plugins"), ("api_server_tls_cipher_suites", "tls-cipher-suites")]
    {
        layers
            .label(draft, label)
            .inspect(|it| flags::translate(draft, CONTROL_PLANE, Component::ApiServer, flag, it.items()));
    }
    for (label, component) in OPTIONS {
        let Some(line) = layers.label(draft, label) else { continue };
        options::translate(draft, CONTROL_PLANE, component, line);
        if component == Component::Scheduler {
            let message = format!("{} never reached Magnum's scheduler, and now it will", line.origin);
            draft.warn("changed-meaning", &line.origin, message, "remove `controlPlane.scheduler` to stay as you were");
        }
    }
}

fn worker_group(
    draft: &mut Draft,
    group: &str,
    layers: &Layers,
    own: Option<&Data>,
    count: Option<&Data>,
    is_default: bool,
) {
    let of_own = |key| own.and_then(|own| own.get(key));
    let switch = layers.label(draft, "auto_scaling_enabled");
    // The labels bound only the default workers.
    let mut bound = |key| {
        let label = layers.label(draft, key).filter(|_| is_default);
        if of_own("max_node_count").is_some() { of_own(key) } else { label.or(of_own(key)) }
    };
    let (min, max) = (bound("min_node_count"), bound("max_node_count"));
    let scales = match switch.and_then(Data::is_on) {
        Some(on) => on && (is_default || max.is_some()),
        None => of_own("max_node_count").is_some(),
    };
    if scales {
        draft.autoscale(group, count, min, max);
        let help = "deploy the cluster autoscaler yourself";
        switch.or(max).inspect(|it| {
            draft.note(Topic("add-on", "the spec holds the bounds, and runs no autoscaler", help), &it.origin)
        });
    } else {
        draft.size(group, "count", count, Need::new("the number of workers", "1"));
    }

    if let Some((role, from)) = of_own("role").and_then(|role| Some((draft.text(role)?, &role.origin))) {
        draft.absorb(from);
        if role != "worker" {
            draft.put(&format!("{group}.labels"), "magnum.openstack.org/role", role, from);
        }
    }
    let flavor = layers.field(draft, &["flavor_id"]);
    machines(draft, group, layers, flavor, own);
}

fn machines(draft: &mut Draft, group: &str, layers: &Layers, flavor: Option<&Data>, own: Option<&Data>) {
    let (machine, image) = (format!("{group}.machine"), layers.field(draft, &["image_id"]));
    let flavor = or_default(flavor.cloned(), "flavor_id", HEAT_FLAVOR);
    draft.require(&machine, "type", Some(&flavor), Need::new("a flavor", "m1.medium"));
    draft.require(&machine, "image", image, Need::new("an image", "debian-12"));
    image.inspect(|image| draft.note(Topic::IMAGE, &image.origin));
    let size = layers.field(draft, &["docker_volume_size"]).or_else(|| layers.label(draft, "docker_volume_size"));
    draft.disk(group, "dataVolume", size);
    let size = layers.label(draft, "boot_volume_size");
    draft.disk(group, "rootVolume", size);
    if let Some(zones) = layers.label(draft, "availability_zone") {
        let names: Vec<String> = draft.words(zones).into_iter().map(|(zone, _)| zone).collect();
        (!names.is_empty()).then(|| draft.put(group, "zones", names, &zones.origin));
    }
    let ciphers = layers.label(draft, "kubelet_tls_cipher_suites");
    ciphers.inspect(|it| flags::translate(draft, group, Component::Kubelet, "tls-cipher-suites", it.items()));
    layers.label(draft, "kubelet_options").inspect(|line| options::translate(draft, group, Component::Kubelet, line));

    own.and_then(|own| own.get("node_labels")).inspect(|labels| flags::label_map(draft, group, labels));
    for taint in own.and_then(|own| own.get("node_taints")).map_or(&[][..], Data::items) {
        written_taint(draft, taint).inspect(|(text, from)| draft.push(group, "taints", &**text, from));
    }
}

fn written_taint<'a>(draft: &mut Draft, taint: &'a Data) -> Option<(String, &'a Origin)> {
    let mut part = |key| draft.text(taint.get(key)?);
    let text = match (part("key"), part("value"), part("effect")) {
        (Some(key), Some(value), Some(effect)) => format!("{key}={value}:{effect}"),
        (Some(key), None, Some(effect)) => format!("{key}:{effect}"),
        _ => draft.text(taint)?,
    };
    Some((text, &taint.origin))
}
