use kubeplumb_protocol::cloud::Platform;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::stand_ins::openstack::{CINDER, KEYSTONE, KEYSTONE_TLS, NEUTRON, NOVA, OpenStack, PASSWORD, User, text};
use crate::support::{Cluster, assert_refused};

/// A secure.yaml with more entries.
pub fn write_logins(cloud: &OpenStack) -> NamedTempFile {
    let application = |name: &str, unrestricted: bool| {
        let body = json!({"application_credential": {"name": name, "unrestricted": unrestricted}});
        let made = &cloud.demo.send("POST", &credentials(cloud), body).unwrap()["application_credential"];
        json!({"application_credential_id": made["id"], "application_credential_secret": made["secret"]})
    };
    let logins = [
        ("restricted", application("restricted", false)),
        ("unrestricted", application("unrestricted", true)),
        ("token", json!({"token": cloud.demo.token, "project_id": cloud.demo.project})),
        ("other", json!({"username": "demo", "password": PASSWORD, "project_name": "other"})),
        ("fleeting", json!({"username": "fleeting", "password": PASSWORD, "project_name": "demo"})),
        ("unbalanced", json!({"username": "unbalanced", "password": PASSWORD, "project_name": "demo"})),
        ("measured", json!({"username": "measured", "password": PASSWORD, "project_name": "demo"})),
        ("wrong", json!({"username": "demo", "password": "mistyped", "project_name": "demo"})),
    ];
    let mut clouds = json!({});
    for (name, mut auth) in logins {
        auth["auth_url"] = KEYSTONE.trim_end_matches("v3").into();
        clouds[name] = json!({"auth": auth, "region_name": "RegionOne"});
    }
    for name in ["private", "untrusted"] {
        let auth = json!({"auth_url": KEYSTONE_TLS, "username": "demo", "password": PASSWORD, "project_name": "demo"});
        clouds[name] =
            json!({"auth": auth, "region_name": "RegionOne", "cacert": (name == "private").then(|| cloud.authority())});
    }
    let file = NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &json!({"clouds": clouds})).unwrap();
    file
}

pub fn existing_machines_get_a_credential_of_their_own(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "hosted");
    cluster.spec["provider"] =
        json!({"ssh": {"cloud": {"openstack": {"network": "magnum-net", "volumeDriver": "cinder"}}}});
    cluster.spec["defaults"] = json!({});
    cluster.spec["controlPlane"] = json!({"hosts": ["192.0.2.1"]});
    let own = || {
        let url = format!("{}?name=kubeplumb-hosted-hosted", credentials(cloud));
        Vec::from_iter(cloud.demo.list(&url, "application_credentials").iter().map(|it| text(&it["id"])))
    };
    cluster.found = cluster.driver().find().unwrap();
    let config = cluster.config();
    assert_eq!((&config["application-credential-id"], own()), (&None, vec![]));
    assert_eq!(config["subnet-id"], Some(cloud.subnet_id("magnum-subnet")));
    let public = &cloud.demo.list(&format!("{NEUTRON}/networks?name=public"), "networks")[0];
    assert_eq!(config["floating-network-id"], Some(text(&public["id"])));
    let known = ["enabled", "auth-url", "region"].map(|key| config[key].clone().unwrap());
    assert_eq!(known, ["false", KEYSTONE, "RegionOne"]);

    // Nova has az1 and az2, and Cinder only the first.
    let add_ons = json!(kubeplumb_clouds::add_ons(&cluster.parsed(), &cluster.found, "config")).to_string();
    assert_eq!(add_ons.matches("--with-topology=false").count(), 2);

    // The first one's secret is lost.
    let lost = cluster.driver().complete().unwrap();
    cluster.found = cluster.driver().complete().unwrap();
    assert_ne!(cluster.found, lost);
    assert_eq!(own(), [cluster.config()["application-credential-id"].clone().unwrap()]);
    assert!(cluster.found.0.values().all(|value| value != PASSWORD));
    assert_eq!(cluster.driver().complete().unwrap(), cluster.found);
    let stale = Cluster { found: lost, ..cluster.clone() }.driver().find().unwrap();
    assert!(!stale.0.contains_key("application-credential-secret"));

    let mut elsewhere = cluster.clone();
    elsewhere.spec["provider"]["ssh"]["cloud"]["openstack"]["cloud"] = "other".into();
    assert_refused(elsewhere.driver().destroy(&|_| ()), &["the cluster is in the project", &cloud.demo.project]);

    let volume = |cluster| {
        let volume = json!({"name": "pvc-1", "size": 1, "metadata": {"cinder.csi.openstack.org/cluster": cluster}});
        text(&cloud.demo.send("POST", &format!("{CINDER}/volumes"), json!({"volume": volume})).unwrap()["volume"]["id"])
    };
    let (ours, _) = (volume("hosted"), volume("hosted-too"));
    assert_eq!(cluster.driver().survivors().unwrap(), [format!("volume pvc-1 ({ours}), 1Gi")]);
    cluster.destroy(cloud);
    assert_eq!(own(), [""; 0]);
}

pub fn other_logins_work_or_say_why_not(cloud: &OpenStack) {
    let with = |login: &str| {
        let mut cluster = Cluster::new(cloud, "visitor");
        cluster.spec["provider"]["openstack"]["cloud"] = Value::from(login);
        cluster
    };
    with("token").driver().check().unwrap();
    with("token").driver().complete().unwrap();
    with("token").destroy(cloud);
    let mut private = with("private");
    private.found = private.driver().find().unwrap();
    assert_eq!(private.config()["cafilecontents"], std::fs::read_to_string(cloud.authority()).ok());
    assert_refused(with("untrusted").driver().find(), &["certificate"]);
    assert_refused(with("wrong").driver().check(), &["cannot log in", "`wrong` in", "401"]);
    assert_refused(with("absent").driver().check(), &["no cloud called `absent`", "admin, demo"]);
    assert_refused(with("restricted").driver().complete(), &["log in with a password"]);
    assert_refused(with("unrestricted").build(), &["Heat makes a trust", "log in with a password"]);
}

pub fn a_colleague_keeps_the_credential_and_outlives_a_token(cloud: &OpenStack) {
    let id = add_member(cloud, "fleeting");
    let mut cluster = Cluster::new(cloud, "shared");
    cluster.found = cluster.driver().complete().unwrap();
    let mut colleague = cluster.clone();
    colleague.spec["provider"]["openstack"]["cloud"] = "fleeting".into();
    let driver = colleague.driver();
    assert_eq!(driver.complete().unwrap(), cluster.found);

    // Setting a password ends the user's tokens, up to the end of that second.
    cloud.admin.send("PATCH", &format!("{KEYSTONE}/users/{id}"), json!({"user": {"password": PASSWORD}})).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(2));
    let said = std::sync::Mutex::new(String::new());
    driver.destroy(&|line| said.lock().unwrap().push_str(line)).unwrap();
    assert!(said.lock().unwrap().contains(&format!("only the user {} can delete it", cloud.demo.id)));
}

pub fn a_user_whom_octavia_refuses_can_do_without_it(cloud: &OpenStack) {
    cloud.admin.send("POST", &format!("{KEYSTONE}/roles"), json!({"role": {"name": "unbalanced"}})).unwrap();
    grant(cloud, &add_member(cloud, "unbalanced"), "unbalanced");
    let mut cluster = Cluster::new(cloud, "refusee");
    cluster.spec["provider"] = json!({"openstack": {"cloud": "unbalanced", "region": "RegionTwo"}});
    assert_refused(cluster.driver().check(), &["load-balancer_member", "LoadBalancer.enabled"]);
    assert!(cluster.driver().survivors().unwrap()[0].contains("load balancers, which could not be listed"));
    cluster.spec["cloudConfig"] = json!({"LoadBalancer": {"enabled": false}});
    cluster.driver().check().unwrap();
    assert_eq!(cluster.driver().find().unwrap().0["enabled"], "false");
    assert!(!cluster.driver().template(&cluster.infra_spec()).unwrap().to_string().contains("OS::Octavia"));
    cluster.destroy(cloud);
}

pub fn the_credential_tells_of_a_server_and_cannot_delete_it(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "narrow");
    cluster.found = cluster.driver().complete().unwrap();
    assert_eq!(cluster.found.0["reach"], "balancers");
    cluster.build().unwrap();
    let server = cluster.instance("control-plane-1");
    let lines = cluster.config().into_iter().filter_map(|(key, value)| Some(format!("{key} = \"{}\"\n", value?)));
    let config = format!("[Global]\n{}", String::from_iter(lines));
    let asked = [&*server.id, "0b1c2d3e-0000-4000-8000-000000000001", "detail"].map(|id| format!("openstack:///{id}"));
    let members = |name| kubeplumb_clouds::members(&Platform::OpenStack, name, &config, &asked).unwrap();
    assert_eq!((members("narrow").len(), members("another").len()), (1, 0));
    assert_eq!(Some(members("narrow")[&asked[0]].address), server.private);

    let [id, secret] = ["id", "secret"].map(|key| &cluster.found.0[&format!("application-credential-{key}")]);
    let proof = json!({"id": id, "secret": secret});
    let bearer =
        User::with(json!({"identity": {"methods": ["application_credential"], "application_credential": proof}}));
    let url = format!("{NOVA}/servers/{}", server.id);
    assert_eq!(bearer.get(&url)["server"]["status"], "ACTIVE");
    assert!(bearer.send("DELETE", &url, Value::Null).unwrap_err().contains("401"));

    assert_eq!(cluster.driver().cautions().unwrap(), [""; 0]);
    cluster.found.0.remove("reach");
    assert!(cluster.driver().cautions().unwrap()[0].contains("may delete any server"));
    cluster.destroy(cloud);
}

/// Returns the user's ID.
pub fn add_member(cloud: &OpenStack, name: &str) -> String {
    let user = json!({"user": {"name": name, "password": PASSWORD}});
    let id = text(&cloud.admin.send("POST", &format!("{KEYSTONE}/users"), user).unwrap()["user"]["id"]);
    grant(cloud, &id, "member");
    id
}

fn grant(cloud: &OpenStack, user: &str, role: &str) {
    let role = text(&cloud.admin.list(&format!("{KEYSTONE}/roles?name={role}"), "roles")[0]["id"]);
    let grant = format!("{KEYSTONE}/projects/{}/users/{user}/roles/{role}", cloud.demo.project);
    cloud.admin.send("PUT", &grant, json!({})).unwrap();
}

fn credentials(cloud: &OpenStack) -> String {
    format!("{KEYSTONE}/users/{}/application_credentials", cloud.demo.id)
}
