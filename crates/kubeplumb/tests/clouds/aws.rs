use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use crate::observe::{config_as_read, proved, verify};
use crate::site::{FIRST, Site};
use crate::stand_ins::aws;
use crate::support::{Cluster, Ran, Run, eventually};

const SECRET: &str = "only-for-the-group";

pub fn a_group_scaled_from_zero_long_after_gives_a_proved_node() {
    aws::install();
    let mut site = Site::new();
    let cloud = aws::start();
    let before = cloud.inventory();
    let infra = json!({
        "autoscale": {"min": 0, "max": 3},
        "labels": {"tier": "infra"},
        "kubelet": {"maxPods": 40},
        "files": {"/etc/key": {"secretFrom": {"env": "KEY"}}},
    });
    let groups = json!({"infra": infra, "other": {"count": 0}});
    let variables = [cloud.env(), vec![("KEY".into(), SECRET.into())]].concat();
    let mut cluster = site
        .cluster(&variables, json!({"provider": cloud.provider(), "defaults": cloud.defaults(), "nodeGroups": groups}));
    site.apply(&cluster, &[], || cloud.instances()).exits(0);
    assert!(config_as_read(&cluster).contains("KubernetesClusterID = \"demo\""));

    let token = BASE64_STANDARD.decode(secret(&cluster, "kubeplumb", "join-infra")["data"]["token"].as_str().unwrap());
    let token = String::from_utf8(token.unwrap()).unwrap();
    the_token_runs_out_and_is_kept_alive(&cluster, &token);
    the_token_gets_only_a_free_name_of_its_group(&cluster, &token);

    // The user data is from before this release, which the node must have before its kubelet first starts.
    cluster.change(json!({"nodeGroups": {"infra": {"kubelet": {"maxPods": 41}}}}));
    site.apply(&cluster, &[], || cloud.instances()).exits(0).never_says("userData");
    cloud.scale("demo", "infra", 1);
    let worker = cloud.instances().pop().unwrap();
    assert!(
        worker.user_data.contains(&token)
            && !worker.user_data.contains(SECRET)
            && !worker.user_data.contains("PRIVATE")
    );
    cluster.run(&["verify"]).exits(1).says(&worker.name);
    site.boot_new(&cluster, &cloud.instances());
    eventually("the node is proved", || {
        cluster.nodes().contains(&worker.name) && cluster.run(&["verify"]).code == Some(0)
    });
    eventually("it takes pods", || cluster.get(&["node", &worker.name])["spec"]["taints"].is_null());
    let verification = verify(&cluster);
    assert_eq!(proved(&verification, &worker.name, "kubelet.maxPods"), 41);
    assert_eq!(proved(&verification, &worker.name, "labels.tier"), "infra");
    let provider_id = format!("aws:///{}/{}", worker.zone, worker.instance_id);
    assert_eq!(proved(&verification, &worker.name, "kubelet.providerID"), provider_id);
    assert_eq!(cluster.condition(&worker.name, "Ready")["status"], "True");
    assert_eq!(cluster.sh(&worker.name, "test /etc/key -ot /etc/kubernetes/kubelet.conf; cat /etc/key"), SECRET);
    assert_eq!(proved(&verification, "(cloud)", "addOns.Lease/cloud-controller-manager"), "held");
    is_denied(&cluster, &token, ("demo-infra-twin", &provider_id), "providerID is another node's");

    cluster.kubectl(&["delete", "node", &worker.name]);
    cluster.apply(&[]).exits(0).says("on 2 nodes");

    // The next machine's user data has a token that is no more.
    cloud.scale("demo", "infra", 2);
    cluster.kubectl(&["-n", "kubeplumb", "delete", "secret", "join-infra"]);
    eventually("it is revoked", || as_bearer(&cluster, &token, &["auth", "whoami"], &Value::Null).code != Some(0));
    site.boot_new(&cluster, &cloud.instances());
    cluster.apply(&[]).exits(0).says("on 3 nodes");

    let running = cloud.instances();
    cluster.change(json!({"defaults": {"machine": {"type": "m6i.2xlarge"}}}));
    cluster.run(&["verify"]).exits(1).says("machine.type");
    cluster.apply(&[]).exits(0).says("m6i.xlarge -> m6i.2xlarge");
    assert_eq!(cloud.instances(), running);
    cluster.apply(&[]).exits(0).says("No changes");

    cluster.change(json!({"nodeGroups": {"infra": {"autoscale": {"max": 0}}, "other": null}}));
    cluster.apply(&[]).exits(2).says("--allow-delete");
    cluster.apply(&["--allow-delete"]).exits(0);
    assert_eq!((cloud.instances().len(), cluster.nodes()), (1, vec![FIRST.to_owned()]));

    assert_eq!(cloud.lint(), [""; 0]);
    cluster.change(json!({"provider": {"aws": {"region": "us-west-2"}}, "defaults": {"zones": "us-west-2a"}}));
    cluster.run(&["destroy", "--yes"]).exits(2).says("cannot move");
    cluster.revert().run(&["destroy", "--yes"]).exits(0);
    assert_eq!(cloud.inventory(), before);
}

fn secret(cluster: &Cluster, namespace: &str, name: &str) -> Value {
    cluster.get(&["-n", namespace, "secret", name])
}

fn as_bearer(cluster: &Cluster, token: &str, arguments: &[&str], input: &Value) -> Ran {
    let server = cluster.kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]);
    let mut kubectl = cluster.kubectl_command(&["--server", &server, "--insecure-skip-tls-verify", "--token", token]);
    kubectl.env("KUBECONFIG", "/dev/null").args(arguments).feed(input.to_string().as_bytes())
}

/// The hour cannot be waited for, so its end is brought forward while no controller runs.
fn the_token_runs_out_and_is_kept_alive(cluster: &Cluster, token: &str) {
    let is_accepted = || as_bearer(cluster, token, &["auth", "whoami"], &Value::Null).code == Some(0);
    eventually("the token works", is_accepted);
    cluster.sh(FIRST, "systemctl stop kubeplumb-controller");
    let patch = json!({"stringData": {"expiration": "2001-01-01T00:00:00Z"}}).to_string();
    cluster.kubectl(&["-n", "kube-system", "patch", "secret", &format!("bootstrap-token-{token:.6}"), "-p", &patch]);
    eventually("the token has expired", || !is_accepted());
    cluster.sh(FIRST, "systemctl start kubeplumb-controller");
    eventually("the token works again", is_accepted);
}

fn the_token_gets_only_a_free_name_of_its_group(cluster: &Cluster, token: &str) {
    as_bearer(cluster, token, &["-n", "kubeplumb", "get", "configmap", "release"], &Value::Null)
        .exits(1)
        .says("orbidden");
    cluster.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "demo-infra-taken"}}));
    for (name, refusal) in [(FIRST, "only for"), ("demo-other-1", "only for"), ("demo-infra-taken", "another node's")] {
        is_denied(cluster, token, (name, "x"), refusal);
    }
    cluster.kubectl(&["delete", "node", "demo-infra-taken"]);
}

fn is_denied(cluster: &Cluster, token: &str, (name, provider_id): (&str, &str), refusal: &str) {
    let mut subject = CertificateParams::default();
    subject.distinguished_name = DistinguishedName::new();
    subject.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    subject.distinguished_name.push(DnType::CommonName, format!("system:node:{name}"));
    let pem = subject.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let request = json!({
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"name": name, "labels": {"kubeplumb.io/join": ""}, "annotations": {"kubeplumb.io/provider-id": provider_id}},
        "spec": {
            "request": BASE64_STANDARD.encode(pem),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        },
    });
    as_bearer(cluster, token, &["create", "--validate=false", "-f", "-"], &request).exits(0);
    let verdict = || cluster.get(&["csr", name])["status"]["conditions"][0].clone();
    eventually("the request is answered", || !verdict().is_null());
    let verdict = verdict();
    assert!(verdict["type"] == "Denied" && verdict["message"].as_str().unwrap().contains(refusal), "{verdict}");
}
