use std::fmt;
use std::net::Ipv6Addr;

use crate::formats::made_of;

/// `[user@]host[:port]`, where the host may be an alias from ssh's configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SshAddress {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

impl SshAddress {
    pub fn parse(text: &str) -> Option<Self> {
        let (user, place) = text.rsplit_once('@').map_or((None, text), |(user, place)| (Some(user), place));
        let is_v6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if !is_v6(place) && !place.ends_with(']') => (host, Some(port)),
            _ => (place, None),
        };
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|host| is_v6(host));
        let is_sound = bracketed.is_some() || is_v6(place) || (made_of(host, "._-") && !host.starts_with('-'));
        let port = port.map(|port| port.parse().ok().filter(|&port| port != 0).ok_or(())).transpose().ok()?;
        (is_sound && user.is_none_or(is_user)).then(|| Self {
            user: user.map(String::from),
            host: bracketed.unwrap_or(host).into(),
            port,
        })
    }

    /// Whoever logs in.
    pub fn is_same_place(&self, other: &Self) -> bool {
        self.host.eq_ignore_ascii_case(&other.host) && self.port == other.port
    }
}

impl fmt::Display for SshAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}

/// ssh may hand it to a shell, in a ProxyCommand.
pub fn is_user(text: &str) -> bool {
    made_of(text, "._-@") && !text.starts_with('-')
}
