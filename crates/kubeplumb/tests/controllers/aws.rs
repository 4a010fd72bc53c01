use std::path::Path;

use serde_json::{Value, json};

use crate::api;
use crate::pod::{all, text};
use crate::site::Site;
use crate::stand_ins::aws::{self, Aws};
use crate::support::hosts::Loopback;

/// They end in this order.
pub struct OnAws {
    pub site: Site,
    pub cloud: Aws,
    _network: Loopback,
}

impl OnAws {
    /// The cloud's controller runs, on the control plane's machine.
    pub fn new(groups: Value) -> Self {
        aws::install();
        let (network, cloud) = (Loopback::enter(), aws::start());
        let spec =
            json!({"name": "demo", "provider": cloud.provider(), "defaults": cloud.defaults(), "nodeGroups": groups});
        let mut it = Self { site: Site::new(cloud.env(), spec, ""), cloud, _network: network };
        it.cloud.run_on("demo-control-plane-1");
        let program = Path::new(env!("CARGO_BIN_EXE_kubeplumb")).with_file_name("aws-cloud-controller-manager");
        it.site.run("cloud-controller-manager", &[program], &endpoints(&it.cloud));
        it
    }
}

pub fn endpoints(cloud: &Aws) -> [(&'static str, String); 2] {
    ["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"].map(|name| (name, cloud.url.clone()))
}

pub fn call(cloud: &Aws, service: &str, action: &str, arguments: Value) -> Value {
    cloud.control("call", json!([service, action, arguments]))
}

pub fn nodes_are_initialised_and_services_get_load_balancers() {
    const ANNOTATION: &str = "service.beta.kubernetes.io/aws-load-balancer";
    let OnAws { site, cloud, .. } = &mut OnAws::new(json!({"web": {"autoscale": {"min": 2, "max": 3}}}));
    let without_machines =
        || Vec::from_iter(cloud.inventory().into_iter().filter(|it| !it.starts_with("i-") && !it.starts_with("vol-")));
    let before = without_machines();
    let mut nodes = Vec::from_iter(cloud.instances()[1..].iter().map(|machine| site.join(machine)));
    assert_eq!(nodes[0]["metadata"]["labels"]["node.kubernetes.io/instance-type"], "m6i.xlarge");

    let classic = site.expose("classic", json!({}));
    let network = site.expose("network", json!({format!("{ANNOTATION}-type"): "nlb"}));
    let internal = json!({format!("{ANNOTATION}-type"): "nlb", format!("{ANNOTATION}-internal"): "true"});
    let internal = site.expose("internal", internal);
    assert_eq!(site.driver.survivors().unwrap().len(), 3);
    let members = || {
        let listed = call(cloud, "elb", "describe_load_balancers", json!({}));
        all(&listed["LoadBalancerDescriptions"][0]["Instances"]).len()
    };
    assert_eq!(members(), 2);
    let port = &network["spec"]["ports"][0]["nodePort"];
    let firewalls = call(cloud, "ec2", "describe_security_groups", json!({}));
    let opens = |group: &&Value| all(&group["IpPermissions"]).iter().any(|rule| rule["ToPort"] == *port);
    let open = all(&firewalls["SecurityGroups"]).iter().filter(opens).map(|it| text(&it["Description"]));
    assert_eq!(Vec::from_iter(open), ["Every node"]);

    cloud.scale("demo", "web", 3);
    nodes.push(site.join(&cloud.instances()[3]));
    site.until("the new machine is balanced", || members() == 3);
    for service in [&classic, &network] {
        api::patch(service, "", json!({"spec": {"ports": [{"port": 443, "nodePort": null}]}}));
    }
    let has_used =
        |action: &str| cloud.control("verdicts", json!([]))[format!("elasticloadbalancing:{action}")] == true;
    site.until("the listeners follow", || has_used("DeleteLoadBalancerListeners") && has_used("DeleteListener"));

    cloud.scale("demo", "web", 2);
    site.keeps_only_the_nodes_of(&cloud.instances(), &nodes);
    site.until("the lost machine is not balanced", || members() == 2);

    [classic, network, internal].iter().for_each(|service| site.delete(service));
    assert_eq!((site.driver.survivors().unwrap(), without_machines()), (vec![], before));
    cloud.allowed_all(&[
        "ec2:CreateSecurityGroup",
        "ec2:RevokeSecurityGroupIngress",
        "elasticloadbalancing:RegisterTargets",
    ]);
}
