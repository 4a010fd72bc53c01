mod accepted;
mod clouds;
mod input;
mod merging;
mod messages;
mod network;
mod owned;
mod refused;
mod secrets;
mod ssh;
mod upkeep;

use std::path::Path;

use kubeplumb_spec::{Checked, Group, Spec};
use kubeplumb_syntax::Diagnostic;

const HEADER: &str = "apiVersion: kubeplumb/v1\nkind: Cluster\nname: demo\nkubernetes: 1.34\n";
const EXAMPLE: &str = include_str!("../../../../examples/local.yaml");

// Templates for `refuses`.
const GROUP: &str = "nodeGroups: {a: {@}}";
const FILE: &str = "defaults: {files: {/a: {@}}}";
const CRI: &str = "defaults: {containerd: {config: {plugins: {io.containerd.grpc.v1.cri: {@}}}}}";

fn parse(text: &str) -> Checked {
    kubeplumb_spec::parse("cluster.yaml", text, Path::new("/specs"))
}

/// The body starts on line 5.
fn check(body: &str) -> Checked {
    parse(&format!("{HEADER}{body}"))
}

fn printed(checked: &Checked) -> String {
    checked.findings.iter().map(|finding| finding.render(false) + "\n\n").collect()
}

#[track_caller]
fn clean(body: &str) -> Spec {
    let checked = check(body);
    assert!(checked.findings.is_empty(), "{}", printed(&checked));
    checked.spec.unwrap()
}

#[track_caller]
fn worker(settings: &str) -> Group {
    clean(&format!("nodeGroups: {{a: {{{settings}}}}}")).groups.remove(1)
}

#[track_caller]
fn only_error(checked: Checked) -> Diagnostic {
    assert!(checked.findings.len() == 1 && checked.spec.is_none(), "{}{:?}", printed(&checked), checked.spec);
    checked.findings[0].clone()
}

/// Puts each value in the place of `@`.
#[track_caller]
fn refuses(rule: &str, template: &str, values: &[&str]) {
    for value in values {
        let body = template.replace('@', value);
        let checked = check(&body);
        assert!(!checked.findings.is_empty(), "accepted {body}");
        let error = only_error(checked);
        assert_eq!((error.rule, error.at.line), (rule, 5), "{body}: {}", error.message);
    }
}
