use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::{Overlay, Source, SourceKind, static_pods};
use serde_json::{Value, json};

const UNIT: &str = "/usr/lib/systemd/system/kubelet.service";
const OURS: &str = "/etc/systemd/system/kubelet.service.d/20-site.conf";

fn node() -> Overlay<'static> {
    let mut files = Overlay::default();
    files.write(UNIT, "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet\n");
    files.write(OURS, "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --config=/k.yaml --config-dir /k.d \\\n  --node-ip=10.0.0.1 $EXTRA\n");
    files.write("/k.yaml", "maxPods: 10\nkubeReserved: {cpu: 1m, memory: 1Mi}\nfeatureGates: {A: true}\n");
    files.write("/k.d/10.conf", "maxPods: 20\nkubeReserved: {cpu: 2m}\n");
    files
}

fn brief(sources: Vec<Source>) -> Vec<(Value, String, SourceKind, bool)> {
    sources.into_iter().map(|source| (source.value, source.at.to_string(), source.kind, source.in_effect)).collect()
}

fn value(files: &Overlay, path: &[&str]) -> Option<Value> {
    Kubelet::on_disk(files).unwrap().field(path).map(|field| field.value)
}

#[test]
fn a_flag_beats_a_drop_in_which_beats_the_file() {
    let mut files = node();
    files.write("/etc/default/kubelet", "# site\nEXTRA=\"--v=2 \\\n --max_pods 30\"\n");
    assert_eq!(
        brief(Kubelet::on_disk(&files).unwrap().field_sources(&["maxPods"])),
        [
            (json!(30), "/etc/default/kubelet:3".into(), SourceKind::Flag, true),
            (json!(20), "/k.d/10.conf:1".into(), SourceKind::DropIn, false),
            (json!(10), "/k.yaml:1".into(), SourceKind::ConfigFile, false),
        ]
    );
}

#[test]
fn drop_ins_apply_in_text_order_and_only_as_conf_files() {
    let mut files = node();
    files.write("/k.d/9.conf", "maxPods: 9\n");
    files.write("/k.d/z.yaml", "maxPods: 1\n");
    assert_eq!(value(&files, &["maxPods"]), Some(json!(9)));
    files.write("/k.d/sub/.a.conf", "maxPods: 7\n");
    assert_eq!(value(&files, &["maxPods"]), Some(json!(7)));
}

#[test]
fn a_drop_in_merges_a_map_and_a_flag_replaces_it_unless_it_holds_gates() {
    let mut files = node();
    assert_eq!(value(&files, &["kubeReserved"]), Some(json!({"cpu": "2m", "memory": "1Mi"})));
    files.write("/etc/default/kubelet", "EXTRA=--kube-reserved=pid=5 --kube-reserved=cpu=3m --feature-gates=B=false\n");
    assert_eq!(value(&files, &["kubeReserved"]), Some(json!({"cpu": "3m", "pid": "5"})));
    assert_eq!(value(&files, &["featureGates"]), Some(json!({"A": true, "B": false})));
    let sources = brief(Kubelet::on_disk(&files).unwrap().field_sources(&["kubeReserved", "memory"]));
    assert_eq!(sources[0], (Value::Null, "/etc/default/kubelet:1".into(), SourceKind::ReplacedMap, true));
}

#[test]
fn a_later_unit_drop_in_takes_a_flag_away() {
    let base = node();
    let mut files = Overlay::new(&base);
    files.write(
        "/run/systemd/system/kubelet.service.d/30-late.conf",
        "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet\n",
    );
    assert_eq!(
        brief(Kubelet::on_disk(&files).unwrap().flag_sources("node-ip")),
        [
            (
                Value::Null,
                "/run/systemd/system/kubelet.service.d/30-late.conf:2".into(),
                SourceKind::ClearedCommand,
                true
            ),
            (json!("10.0.0.1"), format!("{OURS}:4"), SourceKind::DiscardedFlag, false),
        ]
    );
    files.remove(OURS);
    assert_eq!(Kubelet::on_disk(&files).unwrap().flag_sources("node-ip"), []);
}

#[test]
fn every_file_among_the_manifests_loads_but_hidden_ones_and_folders() {
    let pod = "kind: Pod\nmetadata: {name: s}\nspec:\n  containers:\n  - command: [kube-scheduler]\n    \
               args: [--v, '$(L)$$']\n    env: [{name: L, value: '2'}]\n";
    let mut files = Overlay::default();
    for name in ["s.yaml", "s.yaml.bak", ".s.yaml.swp", "old/s.yaml"] {
        files.write(&format!("/m/{name}"), pod);
    }
    let manifests = static_pods::load(&files, "/m");
    assert_eq!(manifests.iter().map(|manifest| &manifest.file).collect::<Vec<_>>(), ["/m/s.yaml", "/m/s.yaml.bak"]);
    let flag = manifests[0].pod.as_ref().unwrap().launches().next().unwrap().line.last("v").unwrap();
    assert_eq!((flag.value.as_str(), flag.word.at.line), ("2$", 6));
}
