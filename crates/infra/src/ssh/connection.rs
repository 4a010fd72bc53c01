//! Runs the operator's own ssh. Its configuration decides everything, but it never takes a changed host key.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use kubeplumb_spec::SshAddress;
use tempfile::TempDir;

use crate::run::{self, last_lines};
use crate::{Transport, Unreachable};

/// sudo's PATH lacks /usr/local on some systems, and a login's lacks sbin on others.
const AS_USUAL: &str = r#"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin; umask 022; exec "$@""#;
const SSH_FAILED: i32 = 255;

pub struct Connection {
    pub address: SshAddress,
    /// What ssh connects to, once aliases are resolved.
    pub host_name: String,
    options: Vec<OsString>,
    needs_sudo: bool,
    operator_shares: bool,
    /// Holds the socket of a connection that lasts as long as this value.
    shared: OnceLock<Option<TempDir>>,
}

impl Connection {
    /// Connects to nothing yet. `known_hosts` stands in where the configuration remembers no keys.
    pub fn new(settings: &kubeplumb_spec::Ssh, address: &SshAddress, known_hosts: &Path) -> Result<Self> {
        let mut options: Vec<OsString> = Vec::new();
        options.extend(settings.config_file.iter().flat_map(|file| ["-F".into(), file.into()]));
        options.extend(address.user.iter().chain(&settings.user).take(1).map(|user| format!("-l{user}").into()));
        options.extend(address.port.map(|port| format!("-p{port}").into()));
        let resolved = run::output(Command::new("ssh").arg("-G").args(&options).args(["--", &address.host]))?;
        let resolved: BTreeMap<&str, &str> = resolved.lines().filter_map(|line| line.split_once(' ')).collect();
        let is = |name, values: &[&str]| values.contains(resolved.get(name).unwrap_or(&"none"));

        let accepts_any_key = is("stricthostkeychecking", &["false", "no", "off"]);
        let forgets_keys = is("userknownhostsfile", &["/dev/null", "none"]);
        let own_keys = format!("UserKnownHostsFile=\"{}\"", known_hosts.display()).replace('%', "%%");
        let overrides = [
            // Many hosts are reached at once, so there is nobody to ask.
            ("BatchMode=yes", true),
            ("RequestTTY=no", true),
            ("RemoteCommand=none", true),
            ("ClearAllForwardings=yes", true),
            ("LogLevel=ERROR", true),
            ("StrictHostKeyChecking=accept-new", accepts_any_key),
            (&own_keys, forgets_keys),
            ("ConnectTimeout=15", is("connecttimeout", &["none"])),
            ("ServerAliveInterval=10", is("serveraliveinterval", &["0"])),
        ];
        options
            .extend(overrides.iter().filter(|(_, applies)| *applies).map(|(option, _)| format!("-o{option}").into()));
        Ok(Self {
            address: address.clone(),
            host_name: resolved.get("hostname").map_or_else(|| address.host.clone(), |&name| name.into()),
            options,
            needs_sudo: !is("user", &["root"]),
            // Theirs may have been opened past a changed key.
            operator_shares: !is("controlpath", &["none"]) && !accepts_any_key && !forgets_keys,
            shared: OnceLock::new(),
        })
    }

    /// Stays in the background until it has been idle for `idle`.
    pub fn master(&self, socket: &Path, idle: &str) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-M", "-N", "-f", &format!("-oControlPersist={idle}"), "-S"]).arg(socket);
        ssh.args(&self.options).args(["--", &self.address.host]).stdin(Stdio::null()).stdout(Stdio::null());
        // SAFETY: one system call, which is safe between fork and exec. It takes a jump host's ssh along.
        unsafe { ssh.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        ssh
    }
}

impl Transport for Connection {
    fn command(&self, argv: &[&OsStr]) -> Result<Command> {
        let mut ssh = Command::new("ssh");
        match self.shared.get() {
            Some(Some(folder)) => ssh.arg("-oControlMaster=no").arg("-S").arg(folder.path().join("socket")),
            _ if self.operator_shares => &mut ssh,
            _ => ssh.arg("-Snone"),
        };
        let sudo: &[&str] = if self.needs_sudo { &["sudo", "-n", "--"] } else { &[] };
        let words = sudo.iter().chain(&["sh", "-c", AS_USUAL, "sh"]).map(OsStr::new);
        let line = quoted(words.chain(argv.iter().copied()));
        ssh.args(&self.options).args(["--", &self.address.host]).arg(line);
        Ok(ssh)
    }

    fn failure(&self, output: &Output) -> anyhow::Error {
        let said = String::from_utf8_lossy(&output.stderr);
        match said.trim() {
            said if output.status.code() == Some(SSH_FAILED) => Unreachable(why_unreachable(said)).into(),
            said if sudo_refused(said) => {
                anyhow!("sudo does not work without a password ({said}): allow it, or log in as root")
            }
            said => anyhow!("{}", said.trim_start_matches("error: ")),
        }
    }

    /// If this fails, each command connects by itself and says why.
    fn keep_open(&self) {
        self.shared.get_or_init(|| {
            let folder =
                tempfile::Builder::new().prefix("kubeplumb-").tempdir().ok().filter(|_| !self.operator_shares)?;
            let mut master = self.master(&folder.path().join("socket"), "60");
            master.stderr(Stdio::null()).status().is_ok_and(|status| status.success()).then_some(folder)
        });
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(Some(folder)) = self.shared.get() {
            through_master(&folder.path().join("socket"), &["-Oexit"], &[]);
        }
    }
}

/// Whether it worked. It opens no connection of its own.
pub fn through_master(socket: &Path, options: &[&str], argv: &[&str]) -> bool {
    let mut ssh = Command::new("ssh");
    ssh.args(["-F/dev/null", "-oProxyCommand=false", "-S"]).arg(socket).args(options).arg("master").args(argv);
    ssh.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// ssh hands the remote shell one line.
fn quoted<'a>(words: impl Iterator<Item = &'a OsStr>) -> OsString {
    let quote = |word: &OsStr| {
        let parts: Vec<&[u8]> = word.as_bytes().split(|&byte| byte == b'\'').collect();
        [&b"'"[..], &parts.join(&br"'\''"[..]), b"'"].concat()
    };
    OsString::from_vec(words.map(quote).collect::<Vec<_>>().join(&b' '))
}

/// sudo-rs, which Ubuntu runs as sudo, has its own words and at times its own name.
fn sudo_refused(said: &str) -> bool {
    ["sudo: ", "sudo-rs: "].iter().any(|name| said.contains(name))
        && ["password", "interactive authentication", "not found"].iter().any(|cause| said.contains(cause))
}

fn why_unreachable(said: &str) -> String {
    if said.contains("IDENTIFICATION HAS CHANGED") {
        let place = said.lines().find(|line| line.starts_with("Offending")).unwrap_or_default().trim();
        format!("its host key has changed ({place}): if you know why, remove the old one with `ssh-keygen -R`")
    } else if said.contains("Host key verification failed") {
        "its host key is not known: connect once with ssh and check it, or add it to known_hosts".into()
    } else {
        format!("it is unreachable: {}", last_lines(said.as_bytes()).replace('\n', "; "))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    #[test]
    fn each_sudo_that_wants_a_password_gets_the_fix() {
        let connection = Connection {
            address: SshAddress { user: None, host: "node1".into(), port: None },
            host_name: String::new(),
            options: Vec::new(),
            needs_sudo: true,
            operator_shares: false,
            shared: OnceLock::new(),
        };
        for (said, is_sudos) in [
            ("sudo: a password is required", true),
            ("sudo: interactive authentication is required", true),
            ("sudo-rs: interactive authentication is required", true),
            ("Failed to start a.service: Interactive authentication required.", false),
        ] {
            let output = Output { status: ExitStatus::from_raw(1 << 8), stdout: Vec::new(), stderr: said.into() };
            let error = connection.failure(&output).to_string();
            assert_eq!(error.contains("log in as root"), is_sudos, "{error}");
        }
    }

    #[test]
    fn a_shell_gives_back_each_word() {
        let words: [&[u8]; 7] = [b"", b"a b", b"it's", b"'", b"$HOME `id` \\ \" * !", b"two\nlines", b"\xff"];
        let argv = ["printf", r"%s\0"].map(OsStr::new).into_iter().chain(words.map(OsStr::from_bytes));
        let printed = Command::new("sh").arg("-c").arg(quoted(argv)).output().unwrap().stdout;
        assert_eq!(printed, [words.join(&0), vec![0]].concat());
    }
}
