use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use crate::observe::{config_as_read, proved, verify};
use crate::site::{FIRST, Site};
use crate::stand_ins::aws;
use crate::support::hosts::OPERATOR;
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
    cluster.change(json!({"provider": {"aws": {"allowFrom": null}}}));
    cluster.run(&["check"]).exits(0).says("anyone may reach");
    cluster.apply(&[]).exits(2).says("a new cluster must have");
    cluster.revert();
    site.apply(&cluster, &[], || cloud.instances()).exits(0);
    assert!(config_as_read(&cluster).contains("KubernetesClusterID = \"demo\""));

    let token = join_token(&cluster);
    the_token_runs_out_and_is_kept_alive(&cluster, &token);
    the_token_gets_only_a_free_name_of_its_group(&cluster, &token);

    // The user data is from before this release, which the node must have before its kubelet first starts.
    cluster.change(json!({"nodeGroups": {"infra": {"kubelet": {"maxPods": 41}}}}));
    // A cluster that exists need not say.
    cluster.change(json!({"provider": {"aws": {"allowFrom": null}}}));
    site.apply(&cluster, &[], || cloud.instances()).exits(0).never_says("userData");
    cloud.scale("demo", "infra", 1);
    let worker = cloud.instances().pop().unwrap();
    assert!(
        worker.user_data.contains(&token)
            && !worker.user_data.contains(SECRET)
            && !worker.user_data.contains("PRIVATE")
    );
    cluster.run(&["verify"]).exits(1).says(&worker.name);
    let provider_id = format!("aws:///{}/{}", worker.zone, worker.instance_id);
    is_denied(&cluster, &token, ("demo-infra-twin", &provider_id), "no live machine");
    is_denied(&cluster, &token, (&worker.name, &provider_id), "did not show this request's key");
    site.boot_new(&cluster, &cloud.instances());
    eventually("the node is proved", || {
        cluster.nodes().contains(&worker.name) && cluster.run(&["verify"]).code == Some(0)
    });
    eventually("it takes pods", || cluster.get(&["node", &worker.name])["spec"]["taints"].is_null());
    let verification = verify(&cluster);
    assert_eq!(proved(&verification, &worker.name, "kubelet.maxPods"), 41);
    assert_eq!(proved(&verification, &worker.name, "labels.tier"), "infra");
    assert_eq!(proved(&verification, &worker.name, "kubelet.providerID"), provider_id);
    assert_eq!(cluster.condition(&worker.name, "Ready")["status"], "True");
    assert_eq!(cluster.sh(&worker.name, "test /etc/key -ot /etc/kubernetes/kubelet.conf; cat /etc/key"), SECRET);
    assert_eq!(proved(&verification, "(cloud)", "addOns.Lease/cloud-controller-manager"), "held");
    assert_eq!(proved(&verification, &worker.name, "provider.aws.volumeDriver"), "ebs");
    assert_eq!(proved(&verification, "(cloud)", "addOns.StorageClass/ebs"), "the default");
    assert_eq!(proved(&verification, &worker.name, "provider.aws.podMetadata"), false);
    assert_eq!((proved(&verification, &worker.name, "machine.type"), worker.public), ("m6i.xlarge".into(), None));
    pods_are_kept_from_the_metadata_service(&site);

    cluster.kubectl(&["delete", "node", &worker.name]);
    cluster.apply(&[]).exits(0).says("on 2 nodes");
    let token = an_old_token_is_replaced(&cluster, &token);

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
    cluster.apply(&[]).exits(0).says("No changes").says("`apply --allow-delete` replaces it");
    cluster.run(&["verify"]).exits(1).says("machine.type").says(&worker.name);
    cluster.run(&["plan"]).says(&format!("replace {FIRST}"));
    cluster.revert();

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

fn join_token(cluster: &Cluster) -> String {
    let secret = cluster.get(&["-n", "kubeplumb", "secret", "join-infra"]);
    String::from_utf8(BASE64_STANDARD.decode(secret["data"]["token"].as_str().unwrap()).unwrap()).unwrap()
}

/// The kernel's own rule is copied for a stand-in's address, so that nothing is sent to the real one.
fn pods_are_kept_from_the_metadata_service(site: &Site) {
    const LIST: &str = "iptables -t mangle -S FORWARD | grep 169.254.169.254";
    let _stand_in = [80, 53].map(|port| TcpListener::bind((OPERATOR, port)).unwrap());
    let rule = site.hosts.sh(FIRST, LIST);
    let pod = site.hosts.sh(FIRST, "pidof -s coredns");
    site.hosts.sh(FIRST, &format!("iptables -t nat -I POSTROUTING -d {OPERATOR} -j MASQUERADE"));
    let reached = || {
        [(&*pod, 80), (&*pod, 53), ("1", 80)].map(|(process, port)| {
            let connect = format!("nsenter -n -t {process} timeout 3 bash -c ': >/dev/tcp/{OPERATOR}/{port}'");
            site.hosts.try_sh(FIRST, &connect).code == Some(0)
        })
    };
    assert_eq!(reached(), [true; 3]);
    let copy = rule.replace("169.254.169.254", OPERATOR);
    site.hosts.sh(FIRST, &format!("iptables -t mangle {copy}"));
    assert_eq!(reached(), [false, true, true]);
    site.hosts.sh(FIRST, "iptables -t mangle -F FORWARD");
    eventually("the agent puts the rule back", || site.hosts.try_sh(FIRST, LIST).stdout.trim() == rule);
}

/// A token from 0.2.0 has no date.
fn an_old_token_is_replaced(cluster: &Cluster, old: &str) -> String {
    cluster.kubectl(&["-n", "kubeplumb", "annotate", "secret", "join-infra", "kubeplumb.io/drawn-"]);
    cluster.apply(&[]).exits(0).says("join token of infra is old");
    let new = join_token(cluster);
    let works = |token: &str| as_bearer(cluster, token, &["auth", "whoami"], &Value::Null).code == Some(0);
    eventually("only the new one works", || works(&new) && !works(old));
    new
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
    for (name, refusal) in [(FIRST, "only for"), ("demo-other-1", "only for"), ("demo-infra-1", "no live machine")] {
        is_denied(cluster, token, (name, "x"), refusal);
    }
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
