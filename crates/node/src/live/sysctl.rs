use std::io::Write;

use anyhow::{Context, Result};

/// As in sysctl.d: where the first separator is a dot, dots and slashes change places.
fn path(name: &str) -> String {
    let dotted = name.chars().find(|c| matches!(c, '.' | '/')) == Some('.');
    let swap = |c| match c {
        '.' if dotted => '/',
        '/' if dotted => '.',
        _ => c,
    };
    format!("/proc/sys/{}", name.chars().map(swap).collect::<String>())
}

/// The kernel separates a value's fields with tabs.
pub fn normal(value: &str) -> String {
    value.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn read(name: &str) -> Result<String> {
    Ok(normal(&fs_err::read_to_string(path(name)).with_context(|| format!("cannot read sysctl {name}"))?))
}

pub fn write(name: &str, value: &str) -> Result<()> {
    let write = || fs_err::OpenOptions::new().write(true).open(path(name))?.write_all(format!("{value}\n").as_bytes());
    write().with_context(|| format!("the kernel refused {name} = {value}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_interface_may_have_a_dot_in_its_name() {
        for name in ["net.ipv4.conf.eth0/7.forwarding", "net/ipv4/conf/eth0.7/forwarding"] {
            assert_eq!(super::path(name), "/proc/sys/net/ipv4/conf/eth0.7/forwarding");
        }
    }
}
