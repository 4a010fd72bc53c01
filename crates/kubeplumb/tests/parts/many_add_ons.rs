//! Add-ons in numbers, and from a repository.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::NODE;
use crate::support::add_ons::object;
use crate::support::{Cluster, Run};

pub fn an_idle_apply_makes_few_requests_for_a_thousand_objects(cluster: &mut Cluster) {
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted", "ResponseComplete"],
        "rules": [{"level": "Metadata", "users": ["kubernetes-admin"], "userGroups": ["kubeadm:cluster-admins"]}]});
    let flags = json!({"audit-policy-file": "/etc/kubernetes/audit.json", "audit-log-path": "/var/log/audit/log"});
    let files = json!({"/etc/kubernetes/audit.json": {"content": policy.to_string()}});
    cluster.change(json!({"controlPlane": {"apiServer": {"flags": flags}, "files": files}})).apply(&[]).exits(0);
    let idle = |cluster: &Cluster| {
        // kubeplumb's controller is an admin too, and runs on the node.
        let count = "grep -vc \"$(hostname -I | cut -d' ' -f1)\\\"]\" /var/log/audit/log || true";
        let logged = || cluster.sh(NODE, count).parse::<u32>().unwrap();
        let (before, began) = (logged(), Instant::now());
        cluster.apply(&[]).exits(0).says("No changes");
        let time = began.elapsed();
        (logged() - before, time)
    };
    let with_one = idle(cluster);

    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let numbered = |number: u32| match number % 3 {
        0 => object("v1", "ConfigMap", &format!("o{number}"), json!({"data": {"text": "x".repeat(500)}})),
        1 => object("v1", "ServiceAccount", &format!("o{number}"), json!({})),
        _ => object("rbac.authorization.k8s.io/v1", "Role", &format!("o{number}"), json!({"rules": [rule]})),
    };
    cluster.write_manifest("fifty.yaml", &Vec::from_iter((0..50).map(numbered)));
    let add_on = |number| (format!("a{number}"), json!({"manifests": "fifty.yaml", "namespace": format!("a{number}")}));
    cluster.change(json!({"addons": Value::from_iter((0..20).map(add_on))})).apply(&[]).exits(0);
    assert_eq!(cluster.kubectl(&["get", "cm,sa,role", "-Ao", "name"]).matches("/o").count(), 1000);
    let with_many = idle(cluster);
    println!("requests and time of an idle apply: {with_one:?} with one add-on, and {with_many:?} with twenty more");
    assert!(with_one.0 > 0 && with_many.0 < with_one.0 + 20);
}

pub fn a_chart_comes_from_a_repository_at_its_version(cluster: &mut Cluster) {
    cluster.write_chart();
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), cluster.path("repository"));
    let url = format!("http://{}", listener.local_addr().unwrap());
    for name in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME"] {
        cluster.variables.push((name.into(), cluster.path("helm").display().to_string()));
    }
    let helm = |words: &str| {
        let mut helm = Command::new("helm");
        helm.args(words.split(' ')).envs(cluster.variables.clone()).current_dir(cluster.path("")).ran().exits(0);
    };
    let marker = object("v1", "ConfigMap", "chart", json!({"data": {"version": "{{ .Chart.Version }}"}}));
    cluster.write_manifest("chart/templates/version.yaml", &[marker]);
    ["1.0.0", "2.0.0"].into_iter().for_each(|it| helm(&format!("package chart --version {it} -d repository")));
    helm(&format!("repo index repository --url {url}"));
    std::fs::remove_file(cluster.path("chart/templates/version.yaml")).unwrap();
    let served = folder.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head =
                Vec::from_iter(BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
            let file = std::fs::read(served.join(&head[0].split(' ').nth(1).unwrap()[1..]));
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            write!(client, "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            client.write_all(&body).unwrap();
        }
    });

    let values = json!({"object": object("v1", "ConfigMap", "given", json!({}))});
    let at = |version: &str| json!({"addons": {"served": {"chart": format!("{url}/test"), "version": version, "values": values}}});
    cluster.change(at("3.0.0")).apply(&[]).exits(2).says("cluster.yaml:").says("does not render");
    for version in ["1.0.0", "2.0.0"] {
        cluster.change(at(version)).apply(&[]).exits(0);
        assert_eq!(cluster.get(&["cm", "chart"])["data"]["version"], version);
    }
    std::fs::remove_dir_all(folder).unwrap();
    cluster.apply(&[]).exits(0).says("No changes");
}
