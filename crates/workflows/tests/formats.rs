//! What an earlier version stored must still open. The samples are never regenerated: a new format gets a new folder.

use std::fs;
use std::path::{Path, PathBuf};

use json_patch::PatchOperation;
use kubeplumb_cluster::add_on_record::AddOnRecord;
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_cluster::{BackupReport, Proof, Report, SignedState};
use kubeplumb_infra::CloudRecord;
use kubeplumb_node::disk::Tree;
use kubeplumb_node::state::{self, Applied};
use kubeplumb_node::{change, replacement};
use kubeplumb_protocol::add_on::AddOn;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Bundle, Identity, Record, Release, Secrets, Signed, Trust};
use kubeplumb_workflows::backup::archive;
use kubeplumb_workflows::{Access, ClusterHandle, ClusterState};
use serde_json::Value;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(sample(name)).unwrap()
}

#[test]
fn a_release_is_still_accepted_and_its_bundle_keeps_its_digest() {
    let trust: Trust = state::load(&Tree(sample("node"))).unwrap();
    let signed = Signed { text: text("release.json"), signature: text("release.sig"), body: String::new() };
    let (envelope, release) = (trust.accept(&signed).unwrap().0, signed.open().unwrap());
    assert_eq!((envelope.sequence, envelope.signer_changes.len(), release.encode()), (2, 1, signed.text));
    let bundle = Bundle::decode(&text("bundle.json")).unwrap();
    assert_eq!(bundle.reference(), release.groups["control-plane"]);
    assert_eq!(bundle.settings["kubelet.maxPods"].declared, 150);
    assert_eq!(Rollout::decode(&text("rollout.json")).unwrap().slots.len(), 2);
    assert_eq!(Report::decode(&text("report.json")).unwrap().trust, trust);
}

#[test]
fn a_release_in_an_envelope_is_still_accepted() {
    let [trust, text, signature, body] =
        ["trust.json", "release.json", "release.sig", "body.json"].map(|name| text(&format!("../format-2/{name}")));
    let signed = Signed { text, signature, body };
    let envelope = Trust::decode(&trust).unwrap().accept(&signed).unwrap().0;
    assert_eq!((envelope.encode(), envelope.agent.unwrap().version), (signed.text.clone(), "0.3.0".into()));
    assert_eq!(signed.open().unwrap().encode(), signed.body);
}

/// A document of a cluster that has an add-on, amendments, gates, a bucket and a maintenance window.
fn of_format_2(name: &str) -> String {
    text(&format!("../format-2/cluster/{name}"))
}

#[test]
fn a_release_of_format_2_still_names_its_bundle_and_add_on() {
    let [text, signature, body] = ["release.json", "release.sig", "body.json"].map(of_format_2);
    let signed = Signed { text, signature, body };
    Trust::decode(&of_format_2("trust.json")).unwrap().accept(&signed).unwrap();
    let release = signed.open().unwrap();
    assert_eq!(release.encode(), signed.body);
    let [bundle, add_on] = ["bundle.json", "add-on.json"].map(|name| Bundle::decode(&of_format_2(name)).unwrap());
    assert_eq!(bundle.reference(), release.groups["control-plane"]);
    assert_eq!(add_on.reference(), release.add_ons["settings"]);
    assert_eq!(AddOn::unpack(&add_on, &Secrets::default()).unwrap().objects[0]["data"]["colour"], "blue");
}

#[test]
fn the_other_documents_of_format_2_open_whole() {
    fn check<D: Document>(text: &str) {
        let [before, after] = [text, &D::decode(text).unwrap().encode()].map(|it| it.parse::<Value>().unwrap());
        let changes = json_patch::diff(&before, &after);
        assert!(changes.iter().all(|it| matches!(it, PatchOperation::Add(_))), "{}: {changes}", D::NAME);
    }
    check::<Applied>(&of_format_2("applied.json"));
    check::<Rollout>(&of_format_2("rollout.json"));
    check::<Report>(&of_format_2("report.json"));
    check::<BackupReport>(&of_format_2("backups.json"));
    check::<Proof>(&of_format_2("proof.json"));
    check::<Record>(&of_format_2("cluster.json"));
    let state: SignedState = serde_json::from_str(&of_format_2("state.json")).unwrap();
    assert!(state.signer().is_some());
    check::<ClusterState>(&state.text);
    let record: AddOnRecord = serde_json::from_str(&of_format_2("applied-add-ons.json")).unwrap();
    assert_eq!(record.applied["settings"].ready_in, Some(1));

    let (backup, snapshot) = (sample("../format-2/cluster/backup.age"), tempfile::NamedTempFile::new().unwrap());
    let contents = archive::read(&backup, &text("backup.key"), &snapshot).unwrap();
    assert!(contents.state.is_some() && contents.files.keys().any(|path| path.contains("encryption")));
}

#[test]
fn a_nodes_state_opens() {
    let node = Tree(sample("node"));
    assert_eq!(state::load::<Identity>(&node).unwrap().name, "control-plane-1");
    let applied: Applied = state::load(&node).unwrap();
    assert_eq!((applied.bundle.encode(), applied.original_files.len()), (text("bundle.json"), 2));
    assert_eq!(change::last_failure(&node).unwrap().unwrap().release, 2);
    assert_eq!(replacement::latest(&node).unwrap().turn, 3);
}

#[test]
fn a_home_opens() {
    for (name, provider) in
        [("local", "provider: {local: {}}"), ("ssh", "provider: {ssh: {}}, controlPlane: {hosts: [a]}")]
    {
        let spec = format!("{{apiVersion: kubeplumb/v1, kind: Cluster, name: {name}, kubernetes: '1.34', {provider}}}");
        let spec = kubeplumb_spec::parse("spec", &spec, Path::new("/")).spec.unwrap();
        let (home, cache) = (sample("home"), sample("no-cache"));
        let access = Access { home, cache, kubeconfig: None, signing_key: None, ask_passphrase: |_| unreachable!() };
        assert_eq!(ClusterHandle::new(Some(&spec), access).machines().unwrap()[0].name, "control-plane-1");
    }
}

#[test]
fn a_backup_opens_with_its_key_however_that_was_saved() {
    for key in [text("backup.key"), format!("# a comment\r\n\r\n{}\r\n", text("backup.key").trim())] {
        let snapshot = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(archive::read(&sample("backup.age"), &key, &snapshot).unwrap().name, "sample");
        assert_eq!(fs::read_to_string(snapshot).unwrap(), "a snapshot");
    }
}

#[test]
fn a_later_format_or_an_unknown_part_is_refused_whole() {
    fn check<D: Document>(name: &str) {
        let refusal = |from, to| D::decode(&text(name).replacen(from, to, 1)).err().unwrap().to_string();
        assert!(refusal("\"format\":1", "\"format\":99").contains("needs a newer kubeplumb"));
        assert!(refusal("{", "{\"later\":true,").contains("unknown field `later`"));
    }
    check::<Bundle>("bundle.json");
    check::<Release>("release.json");
    check::<Applied>("node/var/lib/kubeplumb/applied.json");
}

#[test]
fn what_a_cloud_adds_opens() {
    let record = text("cloud/cloud.json");
    assert_eq!(CloudRecord::decode(&record).unwrap().encode(), record);
    assert!(Identity::decode(&text("cloud/identity.json")).unwrap().provider_id.unwrap().starts_with("gce://"));
    let applied = Applied::decode(&text("cloud/applied.json")).unwrap();
    assert_eq!(applied.bundle.settings["cloudConfig.global.multizone"].declared, "true");
    assert_eq!(applied.encode(), text("cloud/applied.json"));
}
