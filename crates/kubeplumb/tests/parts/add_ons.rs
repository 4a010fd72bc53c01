use std::fs;

use serde_json::{Value, json};

use crate::support::add_ons::{object, web};
use crate::support::{Cluster, Run};

const PASSWORD: &str = "only-in-a-secret";

fn settings(name: &str, colour: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"colour": colour}}))
}

fn has(cluster: &Cluster, object: &str) -> bool {
    !cluster.kubectl(&["-n", "shop", "get", object, "--ignore-not-found", "-o", "name"]).is_empty()
}

fn colour(cluster: &Cluster, name: &str) -> Value {
    cluster.get(&["-n", "shop", "cm", name])["data"]["colour"].take()
}

fn shop<'a>(cluster: &'a mut Cluster, objects: &[Value]) -> &'a Cluster {
    cluster.write_manifest("shop/all.yaml", objects);
    cluster.change(json!({"addons": {"shop": {"manifests": ["shop"], "namespace": "shop"}}}))
}

pub fn objects_are_planned_applied_in_order_watched_and_pruned(cluster: &mut Cluster) {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"kind": "Goose", "plural": "geese"});
    let spec = json!({"group": "test.example", "scope": "Namespaced", "names": names, "versions": [version]});
    let definition =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "geese.test.example", json!({"spec": spec}));
    let secret = object("v1", "Secret", "login", json!({"stringData": {"password": PASSWORD}}));
    let mut objects = vec![
        object("test.example/v1", "Goose", "one", json!({})),
        definition,
        secret,
        web("web", "a"),
        settings("a", "red"),
    ];
    let encoded = "b25seS1pbi1hLXNlY3JldA";
    shop(cluster, &objects)
        .run(&["plan"])
        .exits(0)
        .says("+ addons.shop.Secret login")
        .never_says(PASSWORD)
        .never_says(encoded);
    cluster.apply(&[]).exits(0);
    assert!(
        has(cluster, "goose/one") && cluster.get(&["-n", "shop", "deploy", "web"])["status"]["availableReplicas"] == 1
    );
    assert!(cluster.kubectl(&["-n", "shop", "get", "secret", "login", "-o", "yaml"]).contains(encoded));
    cluster.apply(&[]).exits(0).says("No changes");
    fs::write(cluster.path("viewer.conf"), cluster.run(&["kubeconfig", "--role", "viewer"]).exits(0).stdout).unwrap();
    let as_viewer = |cluster: &Cluster| {
        cluster
            .command(&["plan", "--kubeconfig", "viewer.conf"])
            .env("KUBEPLUMB_HOME", cluster.path("empty"))
            .ran()
            .exits(0)
    };
    as_viewer(cluster).says("No changes");

    objects[4] = settings("a", "blue");
    objects.remove(0);
    as_viewer(shop(cluster, &objects)).says("+  colour: blue").says("- addons.shop.Goose one");
    cluster.run(&["plan", "--out", "plan.json"]).exits(0);
    cluster.run(&["apply", "--plan", "plan.json"]).exits(2).says("would delete addons.shop.Goose one");
    cluster.run(&["apply", "--plan", "plan.json", "--allow-delete"]).exits(0);
    assert!(colour(cluster, "a") == "blue" && !has(cluster, "goose/one"));
    cluster.run(&["rollback", "--yes"]).exits(0);
    assert!(colour(cluster, "a") == "red" && has(cluster, "goose/one"));
    cluster.apply(&["--allow-delete"]).exits(0);

    cluster.kubectl(&["-n", "shop", "patch", "cm", "a", "-p", r#"{"data": {"colour": "green"}}"#]);
    cluster.kubectl(&["-n", "shop", "delete", "secret", "login"]);
    cluster
        .run(&["verify"])
        .exits(1)
        .says("ConfigMap shop/a at .data.colour was edited")
        .says("Secret login was deleted");
    cluster.apply(&[]).exits(2).says("--overwrite-drift");
    assert_eq!(colour(cluster, "a"), "green");
    cluster.apply(&["--overwrite-drift"]).exits(0);
    assert!(colour(cluster, "a") == "blue" && has(cluster, "secret/login"));

    cluster.revert().apply(&["--allow-delete"]).exits(0).says("geese.test.example stays");
    assert_eq!(
        ["deploy/web", "cm/a", "secret/login", "crd/geese.test.example"].map(|it| has(cluster, it)),
        [false, false, false, true]
    );
}

pub fn what_cannot_be_applied_is_refused_at_its_line(cluster: &mut Cluster) {
    let release = cluster.release();
    for (bad, cause) in [
        (object("v1", "ConfigMap", "b", json!({"dat": {"a": "b"}})), "the API refuses ConfigMap default/b"),
        (object("v1", "Service", "b", json!({"spec": {"ports": [{"port": 70000}]}})), "70000"),
        (object("apps/v1", "Deploymnet", "b", json!({})), "no kind Deploymnet"),
        (settings("a", "twice"), "ConfigMap a is also at"),
    ] {
        cluster.write_manifest("bad.yaml", &[settings("a", "red"), bad]);
        cluster
            .change(json!({"addons": {"bad": {"manifests": "bad.yaml"}}}))
            .apply(&[])
            .exits(2)
            .says(cause)
            .says("bad.yaml:8");
    }
    assert_eq!(cluster.release(), release);
    assert!(!cluster.kubectl(&["get", "cm", "-o", "name"]).contains("configmap/a\n"));
}

pub fn one_that_is_not_ready_is_rolled_back_and_gives_back_what_it_took(cluster: &mut Cluster) {
    shop(cluster, &[web("web", "a"), settings("a", "red")]).apply(&[]).exits(0);
    cluster.kubectl(&["-n", "shop", "create", "configmap", "theirs", "--from-literal=colour=own"]);
    let mut broken = web("web", "a");
    broken["spec"]["template"]["spec"]["containers"][0]["image"] = "kubeplumb.invalid/missing:1".into();
    cluster.change(json!({"rollout": {"timeout": "30s"}}));
    shop(cluster, &[broken.clone(), settings("a", "blue"), settings("new", "blue"), settings("theirs", "blue")]);
    cluster.apply(&[]).exits(2).says("ConfigMap theirs is not from kubeplumb");
    cluster
        .apply(&["--overwrite-drift"])
        .exits(1)
        .says("Deployment shop/web is not ready: pod web-")
        .says("it was rolled back");
    assert!(colour(cluster, "a") == "red" && colour(cluster, "theirs") == "own" && !has(cluster, "cm/new"));
    assert!(!cluster.get(&["-n", "shop", "deploy", "web"])["spec"].to_string().contains("missing"));

    assert!(cluster.run(&["history", "-o", "json"]).stdout.contains("\"failed\": true"));

    let uid = |cluster: &Cluster| cluster.get(&["-n", "shop", "cm", "a"])["metadata"]["uid"].take();
    let before = uid(cluster);
    shop(cluster, &[broken, settings("a", "red")]);
    let renamed = json!({"addons": {"shop": null, "store": {"manifests": ["shop"], "namespace": "shop"}}});
    cluster.change(renamed).apply(&[]).exits(1).says("addons.store: Deployment");
    assert!(uid(cluster) == before && has(cluster, "deploy/web"));

    cluster.revert();
    shop(cluster, &[settings("theirs", "blue")]).apply(&["--overwrite-drift"]).exits(0);
    cluster.revert().apply(&[]).exits(0);
    assert_eq!(colour(cluster, "theirs"), "blue");
}

pub fn a_pod_network_that_is_ready_and_breaks_pods_is_rolled_back(cluster: &mut Cluster) {
    crate::write_network(cluster, "missing");
    cluster.apply(&[]).exits(1).says("addons.network: new pods no longer work on").says("it was rolled back");
    cluster.start_pod("afterwards", crate::NODE);
    crate::write_network(cluster, "ptp");
}

pub fn a_chart_keeps_what_it_drew_at_random(cluster: &mut Cluster) {
    cluster.write_chart();
    let chart = |object: Value| json!({"addons": {"shop": {"chart": "chart", "namespace": "shop", "values": {"object": object}}}});
    let drawn = |cluster: &Cluster| cluster.get(&["-n", "shop", "secret", "drawn"])["data"].take();
    cluster.change(chart(settings("a", "red"))).apply(&[]).exits(0);
    let first = drawn(cluster);
    cluster.apply(&[]).exits(0).says("No changes");
    assert_eq!(drawn(cluster), first);
    cluster.change(chart(settings("a", "blue"))).run(&["plan", "--out", "chart.json"]).exits(0);
    cluster.run(&["apply", "--plan", "chart.json"]).exits(0);
    assert!(colour(cluster, "a") == "blue" && drawn(cluster) == first);

    fs::write(cluster.path("chart/templates/bad.yaml"), "\n{{ fail \"no good\" }}").unwrap();
    cluster.apply(&[]).exits(2).says("cluster.yaml:").says("bad.yaml:2").says("no good");
    fs::remove_file(cluster.path("chart/templates/bad.yaml")).unwrap();
}
