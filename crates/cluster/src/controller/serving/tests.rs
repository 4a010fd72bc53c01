use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DnType, KeyPair};

use super::*;
use crate::node_addresses::{PROVIDED_ADDRESSES, is_pinned_to};

fn node(name: &str, addresses: &[&str]) -> Node {
    let kind = |address: &str| if address.starts_with("10.") { "InternalIP" } else { "ExternalIP" };
    let addresses: Vec<_> =
        addresses.iter().chain([&name]).map(|it| json!({"type": kind(it), "address": it})).collect();
    let metadata = json!({"name": name, "labels": {GROUP_LABEL: "web"}});
    serde_json::from_value(json!({"metadata": metadata, "status": {"addresses": addresses}})).unwrap()
}

/// What w1 is told when it reports those addresses, and asks for them and its name.
fn ask(addresses: &[&str], on_a_cloud: bool, change: impl FnOnce(&mut Node, &mut Request)) -> Result<String, String> {
    let mut wanted =
        CertificateParams::new(Vec::from_iter(addresses.iter().chain(&["w1"]).map(|it| it.to_string()))).unwrap();
    wanted.distinguished_name.push(DnType::CommonName, "system:node:w1");
    let mut request = Request::default();
    request.spec.request =
        ByteString(wanted.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap().into());
    request.spec.username = Some("system:node:w1".into());
    let mut own = node("w1", addresses);
    change(&mut own, &mut request);
    let fixed = [
        ("controlPlane.endpoint", "10.0.0.100:6443"),
        ("controlPlane.certSANs", "[192.0.2.9, api.example.com]"),
        ("network.serviceCIDR", "10.96.0.0/12"),
    ];
    let fixed = fixed.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let vetted = vet(&request, &[own, node("w2", &["10.0.0.2"])], &fixed, on_a_cloud);
    vetted.map(|(_, digest)| digest).map_err(|error| error.to_string())
}

#[test]
fn a_node_gets_its_own_addresses_and_keeps_them() {
    let first = ask(&["10.0.0.1"], false, |_, _| {}).unwrap();
    let pin = |node: &mut Node, _: &mut Request| drop(node.labels_mut().insert(ADDRESSES_LABEL.into(), first.clone()));
    ask(&["10.0.0.1"], false, pin).unwrap();
    ask(&["10.0.0.1", "192.0.2.1", "ip-10-0-0-1.ec2.internal", "w1.zone.internal"], true, pin).unwrap();
    assert!(ask(&["10.0.0.3"], false, pin).unwrap_err().contains("other addresses than at first"));
}

#[test]
fn a_restored_node_stays_pinned_only_to_its_machines_address() {
    let pinned = ask(&["10.0.0.1"], false, |_, _| {}).unwrap();
    let stays = |reported: &str, machine: &str| {
        let mut node = node("w1", &[reported]);
        node.labels_mut().insert(ADDRESSES_LABEL.into(), pinned.clone());
        is_pinned_to(&node, machine.parse().unwrap())
    };
    assert!(stays("10.0.0.1", "10.0.0.1"));
    assert!(!stays("10.0.0.1", "10.0.0.3") && !stays("10.0.0.3", "10.0.0.3"));
}

#[test]
fn what_a_clouds_controller_adds_or_takes_back_does_not_stop_a_renewal() {
    let on_ec2 = |node: &mut Node, _: &mut Request| {
        node.annotations_mut().insert(PROVIDED_ADDRESSES.into(), "10.0.0.1".into());
        node.spec.get_or_insert_default().provider_id = Some("aws:///z/i-0abc".into());
    };
    let first = ask(&["10.0.0.1", "10.0.0.7"], true, on_ec2).unwrap();
    assert_eq!(ask(&["10.0.0.1", "192.0.2.1", "i-0abc.ec2.internal"], true, on_ec2), Ok(first));
    assert!(ask(&["10.0.0.1", "i-0def.ec2.internal"], true, on_ec2).unwrap_err().contains("no address of w1"));
    assert!(ask(&["10.0.0.1", "10.0.0.7"], false, on_ec2).unwrap_err().contains("no address of w1"));
}

#[test]
fn a_node_gets_no_name_of_anothers() {
    for (addresses, on_a_cloud, cause) in [
        (&["10.0.0.2"][..], false, "also an address of w2"),
        (&["10.0.0.100"], false, "the API server"),
        (&["10.96.0.1"], false, "the API server"),
        (&["10.0.0.1", "192.0.2.9"], true, "the API server"),
        (&["10.0.0.1", "127.0.0.1"], true, "the API server"),
        (&["10.0.0.1", "192.0.2.1"], false, "no address of w1"),
        (&["10.0.0.1", "kubernetes.default"], true, "no address of w1"),
        (&["10.0.0.1", "w1.shop.svc"], true, "no address of w1"),
        (&["10.0.0.1", "kubernetes.default", "kubernetes"], true, "no address of w1"),
        (&["10.0.0.1", "api.example.org", "api"], true, "no address of w1"),
    ] {
        let refusal = ask(addresses, on_a_cloud, |_, _| {}).unwrap_err();
        assert!(refusal.contains(cause), "{addresses:?}: {refusal}");
    }
    let as_user =
        |user: &str| ask(&["10.0.0.1"], false, |_, request| request.spec.username = Some(user.into())).unwrap_err();
    assert!(as_user("system:node:w2").contains("not in the name of"));
    assert!(as_user("someone").contains("no node asked"));
    assert!(ask(&["10.0.0.1"], false, |node, _| node.labels_mut().clear()).unwrap_err().contains("in no group"));
}
