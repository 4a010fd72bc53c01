//! Hosts, and how ssh reaches them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use kubeplumb_spec::{SshAddress, is_node_name};
use serde_json::{Value, json};

use crate::ansible::{Inventory, Resolver, Scope};
use crate::data::{Data, Origin};
use crate::draft::{Draft, Need, Topic};
use crate::{Given, words};

/// In Ansible, the older name wins.
const USER: [&str; 2] = ["ansible_ssh_user", "ansible_user"];
const SSH: &str = "provider.ssh";

pub struct Node {
    /// Named as the host is.
    pub origin: Origin,
    pub scope: Scope,
    pub is_master: bool,
}

pub fn nodes(resolver: &Arc<Resolver>) -> Vec<Node> {
    let (inventory, mut seen) = (&resolver.inventory, BTreeSet::new());
    let listed = ["masters", "new_masters", "nodes", "new_nodes"]
        .into_iter()
        .flat_map(|group| inventory.hosts_of(group).into_iter().map(move |host| (host, group.ends_with("masters"))));
    let node = |(host, is_master): (&str, _)| Node {
        origin: inventory.hosts[host].origin.clone(),
        scope: resolver.host(host),
        is_master,
    };
    listed.filter(|(host, _)| seen.insert(*host)).map(node).collect()
}

/// What all hosts share.
pub fn provider(draft: &mut Draft, given: &Given, cluster: &Scope, nodes: &[Node]) {
    draft.fix("provider", "ssh", json!({}));
    let scopes: Vec<&Scope> =
        if nodes.is_empty() { vec![cluster] } else { nodes.iter().map(|node| &node.scope).collect() };
    let shared = |value: &dyn Fn(&Scope) -> Option<Data>| {
        let all: Vec<Data> = scopes.iter().map(|scope| value(scope)).collect::<Option<_>>()?;
        all.iter().all(|data| data.kind == all[0].kind).then_some(all)
    };
    let file = given.ssh_config.as_ref().inspect(|file| draft.fix(SSH, "configFile", file.as_str()));
    let named_file = shared(&config_file).filter(|_| file.is_none());
    for (key, all) in [("user", shared(&|scope| scope.first(&USER))), ("configFile", named_file)] {
        draft.copy(SSH, key, all.as_ref().map(|all| &all[0]));
        all.iter().flatten().for_each(|data| draft.absorb(&data.origin));
    }
}

/// The file of `-F FILE`, if ssh is given nothing else.
fn config_file(scope: &Scope) -> Option<Data> {
    let arguments = scope.first(&["ansible_ssh_common_args", "ansible_ssh_extra_args", "ansible_ssh_args"])?;
    match &words::split(&arguments.text()?, false)?[..] {
        [option, file] if option == "-F" && !file.starts_with('~') => Some(Data::of_text(file, &arguments.origin)),
        _ => None,
    }
}

pub fn need() -> Need {
    Need::new("a host's address", "host1.example.com")
}

pub fn add(draft: &mut Draft, group: &str, node: &Node) {
    let has_shared_user = draft.has(SSH, "user");
    let mut part = |names: &[&str], is_valid: fn(&str) -> bool, expected| {
        let data = node.scope.first(names)?;
        let text = draft.text(&data);
        match &text {
            Some(text) if !is_valid(text) => draft.misshapen(&data, expected),
            _ => draft.absorb(&data.origin),
        }
        Some(text.filter(|text| is_valid(text)))
    };
    let host = part(&["ansible_ssh_host", "ansible_host"], |it| SshAddress::parse(it).is_some(), "a host's address");
    let port = part(&["ansible_ssh_port", "ansible_port"], |it| it.parse::<u16>().is_ok(), "a port").flatten();
    let user = (!has_shared_user).then(|| part(&USER, |it| !it.contains(' '), "a user's name")).flatten().flatten();
    let node_ip =
        part(&["openshift_ip"], |it| it.parse::<Ipv4Addr>().is_ok_and(|it| !it.is_loopback()), "a node's IPv4 address");
    let name = part(
        &["openshift_kubelet_name_override", "openshift_hostname"],
        |it| is_node_name(&it.to_lowercase()),
        "a valid name for a Node",
    );

    let entry = host.unwrap_or_else(|| Some(node.origin.name.to_string())).map(|host| {
        // As in ssh, a user that is given apart beats the one before an `@`.
        let bare = host.rsplit_once('@').filter(|_| user.is_some() || has_shared_user).map(|(_, bare)| bare.to_owned());
        let address =
            SshAddress { user, host: bare.unwrap_or(host), port: port.and_then(|port| port.parse().ok()) }.to_string();
        let more =
            [("nodeIP", node_ip), ("name", name)].into_iter().filter_map(|(key, it)| Some((key, it??.to_lowercase())));
        let map: Value = [("address", address.clone())].into_iter().chain(more).collect();
        if map == json!({"address": address}) { address.into() } else { map }
    });
    let example = format!("{}.example.com", pattern!(r"[^\w-]").replace_all(&node.origin.name, "-"));
    draft.require_item(
        group,
        "hosts",
        entry.map(|entry| (entry, &node.origin)),
        Need::new("a host's address", example),
    );

    match node.scope.get("ansible_connection") {
        Some(kind) if ["ssh", "smart", "paramiko"].contains(&&*kind.text().unwrap_or_default()) => {
            draft.note(Topic::ALREADY_SO, &kind.origin);
        }
        Some(kind) => draft.leave_out(
            &kind.origin,
            "is not kept: every host is reached with ssh",
            "make sure that ssh reaches it",
        ),
        None => {}
    }
    schedulable(draft, node);
}

fn schedulable(draft: &mut Draft, node: &Node) {
    let Some(setting) = node.scope.get("openshift_schedulable") else { return };
    match (setting.is_on(), node.is_master) {
        (Some(true), false) | (Some(false), true) => draft.note(Topic::ALREADY_SO, &setting.origin),
        (Some(true), true) => masters_take_no_pods(draft, &setting.origin),
        (Some(false), false) => {
            draft.leave_out(&setting.origin, "is not kept: the node will take pods", "give its group a taint")
        }
        (None, _) => draft.misshapen(&setting, "true or false"),
    }
}

pub fn masters_take_no_pods(draft: &mut Draft, from: &Origin) {
    let message = "the masters took ordinary pods, and kubeadm's taint keeps those off the control plane";
    draft.warn(
        "changed-meaning",
        from,
        message,
        "add workers, or let the pods tolerate node-role.kubernetes.io/control-plane",
    );
}

/// The hosts that become no nodes, and an etcd that is apart from the masters.
pub fn report_others(draft: &mut Draft, inventory: &Inventory, nodes: &[Node]) {
    let names = |only_masters: bool| -> BTreeSet<&str> {
        nodes.iter().filter(|node| node.is_master || !only_masters).map(|node| &*node.origin.name).collect()
    };
    let members = |groups: &[&str]| groups.iter().flat_map(|group| inventory.hosts_of(group)).collect::<BTreeSet<_>>();
    let (masters, nodes, etcd, balancers) =
        (names(true), names(false), members(&["etcd", "new_etcd"]), members(&["lb"]));
    let storage = members(&["nfs", "glusterfs", "glusterfs_registry"]);
    for (name, host) in &inventory.hosts {
        let name = name.as_str();
        if etcd.contains(name) && !masters.contains(name) {
            let help = "make sure that the masters' disks suit etcd";
            draft.leave_out(&host.origin, "ran etcd, which here runs on the control plane's hosts", help);
        }
        if balancers.contains(name) {
            let help = "keep it running, and let it lead from port 6443 to the masters' 6443";
            draft.leave_out(&host.origin, "is a load balancer, which kubeplumb does not set up on a host", help);
        } else if storage.contains(name) {
            draft.note(
                Topic("add-on", "kubeplumb sets up no NFS or GlusterFS on these hosts", "use a CSI driver"),
                &host.origin,
            );
        } else if !nodes.contains(name) && !etcd.contains(name) {
            let help = "to make one a node, add it to a group's `hosts`";
            draft.note(Topic("not-a-node", "these hosts are neither masters nor nodes", help), &host.origin);
        }
    }
}
