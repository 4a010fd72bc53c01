//! What would break on a node if it were upgraded.

use kubeplumb_catalog::support::{Support, containerd_support, kubeadms_etcd, last_etcd_patch};
use kubeplumb_catalog::{Component, etcd_flags};
use kubeplumb_model::program::Origin;
use kubeplumb_model::{Node, containerd};
use kubeplumb_syntax::Severity::{self, Error, Note, Warning};
use kubeplumb_syntax::{Diagnostic, Location};

use super::NodeInfo;

/// `upgraded` are the findings on the same files, judged for the new version.
pub fn obstacles(
    node: &Node,
    info: &NodeInfo,
    minor: u32,
    present: &[Diagnostic],
    mut upgraded: Vec<Diagnostic>,
) -> Vec<Diagnostic> {
    upgraded.retain(|new| {
        !present.iter().any(|old| (old.rule, old.severity, &old.at) == (new.rule, new.severity, &new.at))
    });
    for finding in &mut upgraded {
        if finding.at.file.ends_with("/kubeadm-flags.env") && finding.message.contains("--pod-infra-container-image") {
            (finding.severity, finding.help) =
                (Note, "`kubeadm upgrade` takes it out; without that, do it by hand".into());
        }
    }
    let mut add = |severity: Severity, at: &Location, message: String, help: &str| {
        upgraded.push(Diagnostic::error("upgrade", at.clone(), message, help).with_severity(severity));
    };
    if let Some((runs, kubelet)) = node.minor.zip(node.kubelets.first()) {
        let (at, has_api_server) = (&kubelet.launch.at, node.program(Component::ApiServer).is_some());
        if minor < runs {
            add(Error, at, format!("the node runs 1.{runs}, and a downgrade is not supported"), "name a later version");
        } else if minor > runs + 1 && has_api_server {
            let message = format!("the control plane runs 1.{runs}, and cannot skip a minor version");
            add(Warning, at, message, &format!("upgrade to 1.{} first", runs + 1));
        }
    }
    if info.runtime_version.starts_with("containerd://") {
        let at = Location::line(node.containerd.as_ref().map_or(containerd::DEFAULT_PATH, |it| &it.path), 1);
        let mut say = |severity, text: String| {
            let (cause, fix) = text.split_once(": ").unwrap_or_default();
            add(severity, &at, cause.into(), fix);
        };
        match containerd_support(minor, &info.runtime_version) {
            Support::Refused(text) => say(Error, text),
            Support::Untested(text) => say(Warning, text),
            Support::Tested => {}
        }
    }
    check_etcd(node, minor, &mut add);
    for finding in &mut upgraded {
        finding.message = format!("for Kubernetes 1.{minor}: {}", finding.message);
    }
    upgraded
}

fn check_etcd(node: &Node, minor: u32, add: &mut impl FnMut(Severity, &Location, String, &str)) -> Option<()> {
    let (etcd, wanted) = (node.program(Component::Etcd)?, kubeadms_etcd(minor));
    let Origin::Pod(path) = &etcd.origin else { return None };
    let runs = etcd.launch.minor.filter(|runs| *runs < wanted)?;
    let manifest = node.manifests.iter().find(|manifest| manifest.file == *path)?;
    let image = manifest.document.items(&["spec", "containers"]).first()?.get("image")?;
    let tag = image.as_str()?.split('@').next()?.rsplit(':').next()?;
    let patch: u32 = tag.split(['.', '-']).nth(2)?.parse().ok()?;
    let step = format!("kubeadm takes etcd from 3.{runs}.{patch} to 3.{wanted}");
    if wanted > runs + 1 {
        add(
            Error,
            &image.at,
            format!("{step}, which skips a minor version"),
            &format!("upgrade etcd to 3.{} first", runs + 1),
        );
    } else if let Some(asked) = last_etcd_patch(runs).filter(|asked| *asked > patch) {
        let message = format!("{step}, and its makers ask for 3.{runs}.{asked} before that");
        add(Warning, &image.at, message, &format!("upgrade etcd to 3.{runs}.{asked} or a later patch first"));
    }
    let known = etcd_flags(wanted)?;
    for flag in etcd.launch.line.flags.iter().filter(|flag| !known.contains_key(&flag.name)) {
        let message = format!("kubeadm brings etcd 3.{wanted}, which exits on --{}", flag.name);
        add(Error, &flag.word.at, message, "take it out, also of `extraArgs` in kubeadm's configuration");
    }
    Some(())
}
