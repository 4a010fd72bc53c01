//! Generated flags, config files and drop-ins, compared with the kubelet's /configz.

use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::systemd::Service;
use kubeplumb_model::{Overlay, version};
use kubeplumb_protocol::compare::equivalent;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::{Cluster, Run, eventually, example};
use crate::{NODE, write_and_run};

const STARTS: usize = 25;
const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const NAMES: [&str; 6] = ["10.conf", "9.conf", ".a.conf", "9/z.conf", "z.yaml", "z.conf.bak"];

/// For each field, lines that a file may have and words that the command may have.
const FIELDS: [(&str, &[&str], &[&str]); 8] = [
    ("maxPods", &["maxPods: 51", "maxPods: 52", "MaxPods: 53"], &["--max-pods=54", "--max_pods 0x37"]),
    (
        "serializeImagePulls",
        &["serializeImagePulls: no", "serializeImagePulls: true"],
        &["--serialize-image-pulls", "--serialize-image-pulls=0"],
    ),
    ("imageMinimumGCAge", &["imageMinimumGCAge: 90m", "imageMinimumGCAge: 1h"], &["--minimum-image-ttl-duration 5m"]),
    (
        "clusterDNS",
        &["clusterDNS: [10.96.0.1, 10.96.0.2]", "clusterDNS: [10.96.0.3]"],
        &["--cluster-dns=10.96.0.4", "--cluster-dns=10.96.0.5,10.96.0.6"],
    ),
    (
        "kubeReserved",
        &["kubeReserved: {cpu: 1m, memory: 1Mi}", "kubeReserved: {cpu: 2m}"],
        &["--kube-reserved=pid=3", "--kube-reserved=cpu=4m"],
    ),
    (
        "featureGates",
        &["featureGates: {MemoryQoS: false}", "featureGates: {ComponentFlagz: true}"],
        &["--feature-gates=ComponentFlagz=false", "--feature-gates=ComponentStatusz=true"],
    ),
    (
        "evictionHard",
        &["evictionHard: {memory.available: 1Mi}", "evictionHard: {pid.available: '2'}"],
        &["--eviction-hard=nodefs.available<3Mi"],
    ),
    ("mergeDefaultEvictionSettings", &["mergeDefaultEvictionSettings: true"], &["--v=1"]),
];

fn fields() -> impl Strategy<Value = String> {
    let lines = FIELDS.map(|(_, lines, _)| prop::option::of(select(lines)));
    lines.prop_map(|lines| lines.iter().flatten().map(|line| format!("{line}\n")).collect())
}

fn flags() -> impl Strategy<Value = String> {
    let all: Vec<&str> = FIELDS.iter().flat_map(|(.., flags)| flags.iter().copied()).collect();
    subsequence(all, 0..6).prop_shuffle().prop_map(|flags| flags.join(" "))
}

fn modelled(kubelet: &Kubelet, field: &str) -> Value {
    let (set, default) = (kubelet.field(&[field]).map(|set| set.value), kubelet.default(&[field]));
    match (set, default) {
        (Some(set), Some(mut default)) if field == "evictionHard" && kubelet.keeps_default_thresholds() => {
            json_patch::merge(&mut default, &set);
            default
        }
        (set, default) => set.or(default).unwrap_or_default(),
    }
}

pub fn fields_are_those_of_the_kubelet(cluster: &mut Cluster) {
    let needed = "authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}\ncgroupDriver: systemd\n\
                  failSwapOn: false\nimageGCHighThresholdPercent: 100\nstaticPodPath: /etc/kubernetes/manifests\n";
    let read = |path: &str| (path.to_owned(), cluster.sh(NODE, &format!("cat {path}")));
    let unit_files = cluster.sh(NODE, "systemctl show -P FragmentPath -P DropInPaths kubelet");
    let unchanged: Vec<_> =
        unit_files.split_whitespace().chain(["/var/lib/kubelet/kubeadm-flags.env"]).map(read).collect();
    let inputs = (fields(), flags(), prop::collection::btree_map(select(&NAMES[..]), fields(), 1..4));
    let minor = version::minor(example()["kubernetes"].as_str().unwrap(), 1);
    let mut runner = TestRunner::deterministic();

    for start in 0..STARTS {
        let (config, flags, drop_ins) = inputs.new_tree(&mut runner).unwrap().current();
        let (folder, marker) = (format!("/run/model/{start}"), 100 + start);
        let own = format!("--config={folder}/config --config-dir={folder}/d --container-log-max-files={marker}");
        let mut files = vec![
            (format!("{folder}/config"), format!("{HEADER}{needed}{config}")),
            ("/etc/default/kubelet".to_owned(), format!("KUBELET_EXTRA_ARGS=\"{own} {flags}\"\n")),
        ];
        files.extend(drop_ins.iter().map(|(name, fields)| (format!("{folder}/d/{name}"), format!("{HEADER}{fields}"))));
        write_and_run(cluster, &files, "systemctl reset-failed kubelet; systemctl restart kubelet");

        let mut real = Value::Null;
        eventually(&format!("the kubelet starts with {files:#?}"), || {
            let page = cluster.kubectl_command(&["get", "--raw", &format!("/api/v1/nodes/{NODE}/proxy/configz")]).ran();
            real = serde_json::from_str(&page.stdout).unwrap_or(json!({}))["kubeletconfig"].take();
            real["containerLogMaxFiles"] == marker
        });
        let mut node = Overlay::default();
        unchanged.iter().chain(&files).for_each(|(path, text)| node.write(path, text.as_str()));
        let kubelet = Kubelet::of_service(&node, &Service::load(&node, "kubelet.service").unwrap(), minor);
        for (field, ..) in FIELDS {
            let (model, real) = (modelled(&kubelet, field), &real[field]);
            assert!(equivalent(&model, real) && equivalent(real, &model), "{field}: {model} and {real}\n{files:#?}");
        }
    }
    cluster.sh(NODE, "echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet; systemctl restart kubelet; rm -r /run/model");
}
