//! Which Kubernetes program a command line ends up running, through shells and wrappers.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::Argument;

use crate::environment::Environment;
use crate::files::file_name;
use crate::shell;
use crate::specifiers::UNKNOWN;

#[derive(Debug, Clone)]
pub struct Invocation {
    pub component: Component,
    pub at: Location,
    /// Those after the program's name.
    pub arguments: Vec<Argument>,
    /// Started through a container tool, so that its paths need not be the host's.
    pub in_container: bool,
}

const CONTAINER_TOOLS: [&str; 8] = ["chroot", "ctr", "docker", "kubelet-wrapper", "nerdctl", "podman", "rkt", "runc"];

impl Invocation {
    pub fn find(words: &[Argument], environment: &Environment) -> Option<Self> {
        match shell_script(words) {
            Some(script) => shell::commands(script, environment).iter().rev().find_map(|words| Self::direct(words)),
            None => Self::direct(words),
        }
    }

    fn direct(words: &[Argument]) -> Option<Self> {
        let name = |index: usize| words.get(index).map_or("", |word| file_name(&word.text));
        let in_container = CONTAINER_TOOLS.contains(&name(0));
        let program_at = |index: usize| match name(index) {
            "kubelet-wrapper" => Some((Component::Kubelet, index + 1)),
            "hyperkube" => Some((component_named(name(index + 1), true)?, index + 2)),
            program => Some((component_named(program, false)?, index + 1)),
        };
        // Elsewhere the name may be a container's or a folder's, so it must stand between the wrapper and flags.
        let is_wrapped = |index: &usize| {
            let (before, word) = (&words[index - 1].text, &words[*index].text);
            let next = program_at(*index).and_then(|(_, first)| words.get(first));
            let names_something = before.starts_with('-') && before != "--" && !before.contains('=');
            next.is_some_and(|next| next.text.starts_with(['-', UNKNOWN]))
                && !names_something
                && !word.contains(['=', ':'])
        };
        let index = if program_at(0).is_some() { 0 } else { (1..words.len()).find(is_wrapped)? };
        let (component, first) = program_at(index)?;
        Some(Self { component, at: words[index].at.clone(), arguments: words[first..].to_vec(), in_container })
    }
}

/// The argument of `sh -c`.
pub fn shell_script(words: &[Argument]) -> Option<&Argument> {
    let (shell, rest) = words.split_first()?;
    let is_c = |word: &Argument| word.text.starts_with('-') && word.text.ends_with('c');
    let option = rest.iter().take(3).position(is_c)?;
    rest.get(option + 1).filter(|_| matches!(file_name(&shell.text), "sh" | "bash" | "dash" | "ash"))
}

/// `short` also takes the names that hyperkube and old packages use, such as `apiserver`.
pub fn component_named(name: &str, short: bool) -> Option<Component> {
    let mut all = Component::CONTROL_PLANE.into_iter().chain([Component::Kubelet, Component::KubeProxy]);
    all.find(|component| {
        let program = component.program();
        program == name || short && program.strip_prefix("kube-") == Some(name)
    })
}
