use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use kubeplumb_cluster::{access, registration};
use serde_json::{Value, json};

use super::fake::{HANG_UP, list, refusal, serve};
use super::*;

/// Gives these answers in turn, and then an empty list for ever. Also returns the count of requests.
fn answering(script: Vec<(u16, Value)>) -> (Api, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    let kubeconfig = serve(move |_, _, _| script.get(count.fetch_add(1, SeqCst)).cloned().unwrap_or(list([])));
    (Api::new(serde_json::from_value(kubeconfig).unwrap()).unwrap(), requests)
}

fn plain(codes: &[u16]) -> Vec<(u16, Value)> {
    codes.iter().map(|&code| if code == 200 { list([]) } else { refusal(code, json!({})) }).collect()
}

#[test]
fn retry_fails_at_once_on_a_lasting_refusal() {
    for code in [400, 401, 403, 404, 413, 422] {
        let (api, requests) = answering(plain(&[200, code]));
        api.call(list_nodes).unwrap();
        let error = api.retry(list_nodes).unwrap_err();
        assert_eq!(error.to_string(), format!("the API refused a request: refused with {code}"));
        assert_eq!(requests.load(SeqCst), 2);
    }
}

#[test]
fn retry_outlasts_outages_conflicts_and_throttling() {
    let (api, requests) = answering(plain(&[200, HANG_UP, 408, 409, 429, 500, 503, 504]));
    api.call(list_nodes).unwrap();
    api.retry(list_nodes).unwrap();
    assert_eq!(requests.load(SeqCst), 9);
}

#[test]
fn an_api_server_that_has_just_started_may_deny_access() {
    let (api, requests) = answering(plain(&[401, 403, 200, HANG_UP, 403, 401]));
    api.retry(list_nodes).unwrap();
    assert!(api.call(list_nodes).is_err());
    api.retry(list_nodes).unwrap();
    assert_eq!(requests.load(SeqCst), 7);
}

#[test]
fn retry_waits_for_what_others_make_or_delete() {
    let terminating = json!({"causes": [{"reason": "NamespaceTerminating"}]});
    let absent = |kind: &str| refusal(404, json!({"kind": kind}));
    let node = (200, json!({"metadata": {}}));
    let (api, requests) =
        answering(vec![list([]), absent("nodes"), absent("configmaps"), refusal(403, terminating), node]);
    api.call(list_nodes).unwrap();
    api.retry(async |client| registration::place(client, "a", "b").await).unwrap();
    assert_eq!(requests.load(SeqCst), 5);

    let looks = Arc::new(AtomicUsize::new(0));
    let count = looks.clone();
    let kubeconfig = serve(move |method, _, _| match method {
        "GET" if count.fetch_add(1, SeqCst) < 2 => (200, json!({"metadata": {}})),
        _ => absent("namespaces"),
    });
    Api::new(serde_json::from_value(kubeconfig).unwrap()).unwrap().retry(access::uninstall).unwrap();
    assert_eq!(looks.load(SeqCst), 3);
}

#[test]
fn retry_names_each_cause_once() {
    let (api, _) = answering(plain(&[503, 409, 503, HANG_UP, 409, 429]));
    let mut said = Vec::new();
    api.retry_saying(list_nodes, |line| said.push(line)).unwrap();
    let line = |code| format!("warning: trying again for up to 120 s: the API refused a request: refused with {code}");
    assert_eq!(said, [503, 409, 429].map(line));
}

#[test]
fn a_new_node_gets_its_role_though_controllers_write_to_it() {
    let node = (200, json!({"metadata": {"name": "cp2"}}));
    let conflict = (409, json!({"status": "Failure", "code": 409, "reason": "Conflict"}));
    let (api, requests) = answering(vec![node.clone(), conflict, node.clone(), node]);
    api.call(async |client| registration::place(client, "cp2", kubeplumb_cluster::names::CONTROL_PLANE).await).unwrap();
    assert_eq!(requests.load(SeqCst), 4);
}
