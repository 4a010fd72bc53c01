use kubeplumb_model::files::{below, file_name, join};
use kubeplumb_model::{Node, host};
use kubeplumb_syntax::Location;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "noexec",
    summary: "A program lies on a file system that is mounted `noexec`",
    explanation: "Hardening guides put `noexec` in `/etc/fstab`, and then no component, network plugin or credential \
        provider below that folder can run. Nothing is said where a unit or a script may have mounted it anew.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let fstab = node.files.read("/etc/fstab").unwrap_or_default();
    if !fstab.contains("noexec") || host::units_run(node, "mount") {
        return;
    }
    let mounted = node.files.read("/proc/1/mounts").ok();
    let units = node.files.list("/etc/systemd/system").unwrap_or_default();
    let has_unit = |path: &str| {
        let mut folders = units.iter().filter_map(|unit| file_name(unit).strip_suffix(".mount"));
        folders.any(|name| below(&format!("/{}", name.replace('-', "/").replace("\\x2d", "-")), path).is_some())
    };
    for (path, _) in programs(node).iter().filter_map(|path| node.files.resolve(path).ok()) {
        if let Some(line) = forbidding_line(&fstab, &path)
            && mounted.as_ref().is_none_or(|table| forbidding_line(table, &path).is_some())
            && !has_unit(&path)
        {
            let message = format!("{} is on this noexec file system, so it cannot be run", short(&path));
            found.warning(&Location::line("/etc/fstab", line), message, "take noexec out, or move the program");
        }
    }
}

fn programs(node: &Node) -> Vec<String> {
    let of_units = node.services.iter().filter_map(|unit| Some(unit.arguments().first()?.text.clone()));
    let plugin = node.network.as_ref().and_then(|network| {
        let name = network.plugins().first()?.get("type")?.as_str()?;
        // Where several folders have it, the runtime's choice is not known.
        let paths = network.plugin_folders.iter().map(|folder| join(folder, name));
        let paths: Vec<String> = paths.filter(|path| node.files.exists(path)).collect();
        <[String; 1]>::try_from(paths).ok().map(|[path]| path)
    });
    let provider = node.kubelets.iter().find_map(|kubelet| {
        let folder = kubelet.launch.line.given("image-credential-provider-bin-dir")?;
        let config = node.configs.iter().find(|it| it.format.is("CredentialProviderConfig"))?;
        Some(join(&folder.value, config.document.items(&["providers"]).first()?.get("name")?.as_str()?))
    });
    of_units.chain(plugin).chain(provider).filter(|path| path.starts_with('/')).collect()
}

/// The innermost mount counts, and the last of its options.
fn forbidding_line(table: &str, path: &str) -> Option<usize> {
    let mounts = table.lines().zip(1..).filter_map(|(line, number)| {
        let [device, folder, _, options, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let holds = !device.starts_with('#') && folder.starts_with('/') && below(folder, path).is_some();
        holds.then_some((folder.len(), number, options))
    });
    let (_, number, options) = mounts.max()?;
    let last = options.rsplit(',').find(|option| matches!(*option, "exec" | "noexec"));
    (last == Some("noexec") && !options.contains("noauto")).then_some(number)
}
