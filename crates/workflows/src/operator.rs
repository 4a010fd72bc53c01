//! Who runs this command, for the history and the lock.

use anyhow::Result;

pub fn author() -> Result<String> {
    let user = ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
    Ok(format!("{}@{}", user.unwrap_or_else(whoami), nix::unistd::gethostname()?.display()))
}

fn whoami() -> String {
    let id = nix::unistd::getuid();
    nix::unistd::User::from_uid(id).ok().flatten().map_or_else(|| id.to_string(), |user| user.name)
}
