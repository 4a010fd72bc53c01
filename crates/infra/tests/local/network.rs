use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use kubeplumb_infra::Infra;
use kubeplumb_infra::local::layout::ENDPOINT;
use ureq::tls::TlsConfig;

use crate::fixture::{Cluster, ISOLATED, bring_up, eventually, spec};

/// Gives the node a network namespace `pod`, set up by its own CNI configuration.
fn add_pod(cluster: &Cluster, node: &str) -> String {
    let script = "ip netns add pod
        jq '.plugins[0] + {name, cniVersion}' /etc/cni/net.d/*.conflist |
            CNI_COMMAND=ADD CNI_CONTAINERID=pod CNI_NETNS=/run/netns/pod CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni \
            /usr/lib/cni/ptp | jq -r '.ips[0].address | rtrimstr(\"/24\")'";
    cluster.sh(node, script)
}

pub fn routes_to_later_machines_and_keeps_clusters_apart() {
    let (cluster, other) = (Cluster::of(&["compute-1"]), Cluster::of(&["compute-1"]));
    bring_up(&cluster.local, &spec(ISOLATED), &["compute-2"]);
    assert_eq!([add_pod(&cluster, "compute-1"), add_pod(&cluster, "compute-2")], ["10.244.0.2", "10.244.1.2"]);
    let reach = "ip netns exec pod busybox ping -c1 -W5 10.244.1.2 && busybox ping -c1 -W5 10.244.1.2";
    cluster.sh("compute-1", reach);

    assert_eq!(other.local.machines().unwrap()[0], cluster.local.machines().unwrap()[0]);
    assert_ne!(other.local.api_address().unwrap(), cluster.local.api_address().unwrap());
    assert_eq!(other.attempt("compute-1", "busybox ping -c1 -W1 10.77.0.11"), None);
    drop(other);

    cluster.local.delete("compute-2").unwrap();
    assert_eq!(cluster.loop_devices(), 1);
    bring_up(&cluster.local, &spec(ISOLATED), &["infra-1"]);
    assert_eq!(add_pod(&cluster, "infra-1"), "10.244.1.2");
    cluster.sh("compute-1", reach);
}

/// Serves /name and /readyz, from files that each hold a whole response.
fn serve_api(cluster: &Cluster, node: &str) {
    set_readiness(cluster, node, 200);
    let script = r#"cd /srv
        printf 'HTTP/1.0 200 OK\r\nContent-Length: 15\r\n\r\n%s' "$(hostname)" >name
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key -out cert
        systemd-run --unit=api --same-dir openssl s_server -quiet -HTTP -accept 6443 -key key -cert cert"#;
    cluster.sh(node, script);
}

fn set_readiness(cluster: &Cluster, node: &str, status: u16) {
    cluster
        .sh(node, &format!(r"cd /srv; printf 'HTTP/1.0 {status} X\r\nContent-Length: 0\r\n\r\n' >new; mv new readyz"));
}

pub fn gateway_follows_readiness() {
    const FIRST: &str = "control-plane-1";
    const SECOND: &str = "control-plane-2";
    let cluster = Cluster::of(&[FIRST, "compute-1"]);
    let url = format!("https://{}/name", cluster.local.api_address().unwrap().unwrap());
    let ask = || {
        let config = ureq::get(&url).config().proxy(None);
        let request = config.tls_config(TlsConfig::builder().disable_verification(true).build()).build();
        request.call().and_then(|mut reply| reply.body_mut().read_to_string()).unwrap_or_else(|error| error.to_string())
    };
    let answers = || (0..6).map(|_| ask()).collect::<BTreeSet<_>>();
    let reaches = |nodes: &[&str]| eventually(&format!("only {nodes:?} answer"), || answers().iter().eq(nodes));

    serve_api(&cluster, FIRST);
    serve_api(&cluster, "compute-1");
    reaches(&[FIRST]);
    assert_eq!(cluster.sh("compute-1", &format!("curl -sSk https://{ENDPOINT}/name")), FIRST);
    assert_eq!(cluster.sh(FIRST, &format!("curl -sSk https://{ENDPOINT}/name")), FIRST);

    bring_up(&cluster.local, &spec(ISOLATED), &[SECOND]);
    serve_api(&cluster, SECOND);
    reaches(&[FIRST, SECOND]);
    set_readiness(&cluster, FIRST, 500);
    reaches(&[SECOND]);
    // With no wait: the gateway may still think it ready.
    cluster.sh(SECOND, "systemctl stop api");
    assert!(answers().iter().eq([FIRST]));
    cluster.local.delete(SECOND).unwrap();
    reaches(&[FIRST]);
}

pub fn egress_opens_and_closes() {
    // "Outside" is an address in the test's own namespace.
    assert!(Command::new("ip").args(["address", "add", "192.0.2.1/32", "dev", "lo"]).status().unwrap().success());
    let outside = TcpListener::bind("0.0.0.0:0").unwrap();
    let port = outside.local_addr().unwrap().port();
    std::thread::spawn(move || outside.incoming().flatten().for_each(|mut client| drop(client.write(b"outside"))));
    let cluster = Cluster::of(&["compute-1"]);
    add_pod(&cluster, "compute-1");
    let call = |from: &str, address: &str| {
        cluster.attempt("compute-1", &format!("{from} socat -u TCP:{address}:{port},connect-timeout=5 -"))
    };

    for egress in [false, true, false, true] {
        bring_up(&cluster.local, &spec(&format!("provider: {{local: {{egress: {egress}}}}}")), &["compute-1"]);
        assert_eq!(call("", "192.0.2.1").as_deref(), egress.then_some("outside"));
        assert_eq!(call("ip netns exec pod", "192.0.2.1").as_deref(), egress.then_some("outside"));
        assert_eq!(cluster.sh("compute-1", "ip route show default").is_empty(), !egress);
        assert_eq!(cluster.sh("compute-1", "cat /etc/resolv.conf").is_empty(), !egress);
    }
    // slirp4netns would pass this on to the host's loopback, were that not turned off.
    assert_eq!(call("", "10.77.0.2"), None);
    cluster.local.stop().and_then(|()| cluster.local.start("compute-1", &|_| ())).unwrap();
    assert_eq!(call("", "192.0.2.1").as_deref(), Some("outside"));
}
