use serde_json::json;

use crate::observe::{config_as_read, controllers, proved, verify};
use crate::site::{FIRST, Site};
use crate::stand_ins::openstack::{self, OpenStack};
use crate::support::{Cluster, eventually};

/// The cloud is first, because it is ended first.
pub fn start() -> (OpenStack, Site) {
    openstack::install();
    let site = Site::new();
    (OpenStack::start(), site)
}

pub fn the_controller_reads_the_subnets_uuid((cloud, site): &mut (OpenStack, Site)) {
    let mut provider = cloud.provider();
    json_patch::merge(
        &mut provider["openstack"],
        &json!({"network": "magnum-net", "subnet": "magnum-subnet", "volumeDriver": "cinder"}),
    );
    let mut cluster = site.cluster(
        &cloud.env(),
        json!({
            "provider": provider,
            "defaults": cloud.defaults(),
            "cloudConfig": {"LoadBalancer": {"monitor-delay": "1m"}},
            "nodeGroups": {"compute": {"count": 1}},
        }),
    );
    site.apply(&cluster, &[], || cloud.instances()).exits(0);
    assert_eq!(cloud.stack_status("demo").as_deref().map(|status| status.ends_with("_COMPLETE")), Some(true));

    let subnet = cloud.subnet_id("magnum-subnet");
    assert!(config_as_read(&cluster).contains(&format!("\nsubnet-id = \"{subnet}\"\n")));
    let verification = verify(&cluster);
    assert_eq!(proved(&verification, FIRST, "cloudConfig.LoadBalancer.subnet-id"), subnet);
    assert_eq!(proved(&verification, FIRST, "cloudConfig.LoadBalancer.enabled"), "false");
    assert_eq!(proved(&verification, FIRST, "cloudController.flags.cloud-provider"), "openstack");
    for instance in cloud.instances() {
        let provider_id = format!("openstack:///{}", instance.instance_id);
        assert_eq!(proved(&verification, &instance.name, "kubelet.providerID"), provider_id);
        assert_eq!(proved(&verification, &instance.name, "provider.openstack.volumeDriver"), "cinder");
    }
    assert_eq!(proved(&verification, "(cloud)", "addOns.Deployment/cinder-csi-controller"), "available");
    let class = cluster.get(&["storageclass"])["items"][0]["metadata"].take();
    assert_eq!(class["annotations"]["storageclass.kubernetes.io/is-default-class"], "true");

    the_credential_is_the_clusters_own_and_stays_secret(&cluster);
    a_changed_config_restarts_the_controller(&mut cluster);
    a_hand_edit_of_the_controller_is_found_and_kept(&cluster);

    cluster.run(&["destroy", "--yes"]).exits(0);
    assert_eq!((cloud.stack_status("demo"), cloud.subnet_id("magnum-subnet")), (None, subnet));
}

fn the_credential_is_the_clusters_own_and_stays_secret(cluster: &Cluster) {
    let config = cluster.sh(FIRST, "cat /etc/kubernetes/kubeplumb/cloud.conf");
    let secret = config.lines().find_map(|line| line.strip_prefix("application-credential-secret = ")).unwrap();
    assert!(!config.contains("password"), "{config}");
    cluster.run(&["render", "--out", "out"]).exits(0);
    let rendered = std::fs::read_to_string(cluster.path("out/cloud/cloud.conf")).unwrap();
    let shown = [cluster.get(&["configmaps", "-A"]), verify(cluster), rendered.into(), cluster.apply_log().into()];
    assert!(!json!(shown).to_string().contains(secret.trim_matches('"')));
}

fn a_changed_config_restarts_the_controller(cluster: &mut Cluster) {
    let (pods, processes) = (controllers(cluster), cluster.processes());
    cluster.change(json!({"cloudConfig": {"LoadBalancer": {"monitor-delay": "2m"}}}));
    cluster.run(&["verify"]).exits(1).says("monitor-delay");
    cluster.apply(&[]).exits(0).says("restarts cloud-controller-manager");
    assert_ne!(controllers(cluster), pods);
    assert!(config_as_read(cluster).contains("monitor-delay = \"2m\""));
    assert!(cluster.processes().restarted_since(&processes).is_empty());
    assert_eq!(
        cluster.kubectl(&["-n", "kube-system", "get", "secrets", "-o", "name"]).matches("cloud-config-").count(),
        2,
        "the controller has one, and the volume driver a copy"
    );
}

fn a_hand_edit_of_the_controller_is_found_and_kept(cluster: &Cluster) {
    let patch =
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/args/2", "value": "--cluster-name=other"}]);
    let arguments =
        ["-n", "kube-system", "patch", "daemonset/cloud-controller-manager", "--type=json", "-p", &patch.to_string()];
    cluster.kubectl(&arguments);
    eventually("verify sees it", || cluster.run(&["verify"]).all().contains("other"));
    cluster.kubectl(&["delete", "storageclass", "cinder"]);
    cluster.run(&["verify"]).exits(1).says("addOns.StorageClass/cinder");
    cluster.apply(&[]).exits(2).says("--overwrite-drift");
    cluster.apply(&["--overwrite-drift"]).exits(0);
    cluster.apply(&[]).exits(0).says("No changes");
}
