//! What systemd would start for a service.

mod command;
mod search;

pub use crate::environment::{Environment, EnvironmentFile, Rejected, Variable};
pub use crate::specifiers::UNKNOWN;
pub use command::{Command, Reference};
use kubeplumb_catalog::Component;
use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::Argument;
use kubeplumb_syntax::unit::{self, Directive, Ignored};
pub use search::{UnitFiles, service_names};

use crate::files::{Files, file_name};
use crate::invocation::{Invocation, component_named, shell_script};
use crate::launch::Launch;
use crate::specifiers::Specifiers;

#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    pub files: UnitFiles,
    /// Those of every file, in the order in which they apply.
    pub directives: Vec<Directive>,
    pub ignored: Vec<Ignored>,
    pub environment: Environment,
    /// Every `ExecStart=` in order, including those that a later one cleared.
    pub commands: Vec<Command>,
}

impl Service {
    /// `None` if the unit has no file, or is masked.
    pub fn load(files: &dyn Files, name: &str) -> Option<Self> {
        Some(Self::read(files, name, UnitFiles::find(files, name)?))
    }

    pub fn read(files: &dyn Files, name: &str, unit_files: UnitFiles) -> Self {
        let (mut directives, mut ignored) = (Vec::new(), Vec::new());
        for path in unit_files.in_order() {
            let file = unit::parse(path, &files.read(path).unwrap_or_default());
            directives.extend(file.directives);
            ignored.extend(file.ignored);
        }
        let specifiers = Specifiers { files, unit: name };
        let service: Vec<&Directive> = directives.iter().filter(|directive| directive.section == "Service").collect();
        let environment = Environment::read(files, &service, &specifiers);
        let commands = command::read(&service, &specifiers);
        Self { name: name.to_owned(), files: unit_files, directives, ignored, environment, commands }
    }

    /// The last directive with this key in `[Service]`.
    pub fn setting(&self, key: &str) -> Option<&Directive> {
        self.directives.iter().rfind(|directive| directive.section == "Service" && directive.key == key)
    }

    /// systemd refuses a service that has more than one, unless it is `Type=oneshot`.
    pub fn active_commands(&self) -> impl DoubleEndedIterator<Item = &Command> {
        self.commands.iter().filter(|command| command.cleared_by.is_none())
    }

    pub fn command(&self) -> Option<&Command> {
        self.active_commands().next_back()
    }

    /// The program and its arguments, with variables expanded.
    pub fn arguments(&self) -> Vec<Argument> {
        self.command().map(|command| command.expand(&self.environment)).unwrap_or_default()
    }

    /// The text of the shell line or script that it runs, which can use variables in ways of its own.
    pub fn script(&self, files: &dyn Files) -> Option<String> {
        let words = self.arguments();
        let is_script =
            |word: &&Argument| [".sh", "wrapper", "/openshift-node"].iter().any(|end| word.text.ends_with(end));
        let of_file = || Some(files.read(&words.iter().take(2).find(is_script)?.text).unwrap_or_default());
        shell_script(&words).map(|script| script.text.clone()).or_else(of_file)
    }

    pub fn start(&self) -> Location {
        Location::line(&self.files.main, 1)
    }

    /// The component that the unit runs, or else the one that it is named after.
    pub fn launch(&self, minor: Option<u32>) -> Option<Launch> {
        let found = Invocation::find(&self.arguments(), &self.environment).map(|found| found.component);
        let component = found.or_else(|| component_named(self.name.trim_end_matches(".service"), false))?;
        Some(self.launch_as(component, minor.filter(|_| component != Component::Etcd)))
    }

    /// The unit's command as a start of this program, whatever it runs first.
    pub fn launch_as(&self, component: Component, minor: Option<u32>) -> Launch {
        let words = self.arguments();
        match Invocation::find(&words, &self.environment).filter(|found| found.component == component) {
            Some(invocation) => {
                let launch = Launch::new(&invocation, minor);
                let is_unread = self
                    .environment
                    .files
                    .iter()
                    .any(|file| file.contents.is_none() && !(file.missing && file.optional));
                Launch { complete: launch.complete && !is_unread, ..launch }
            }
            None => {
                let at = self.command().map_or_else(|| self.start(), |command| command.at.clone());
                let is_script = |word: &Argument| file_name(&word.text).contains(component.program());
                let passed_on = words.first().is_some_and(is_script);
                let arguments = if passed_on { words[1..].to_vec() } else { Vec::new() };
                let invocation = Invocation { component, at, arguments, in_container: true };
                Launch { complete: false, ..Launch::new(&invocation, minor) }
            }
        }
    }
}
