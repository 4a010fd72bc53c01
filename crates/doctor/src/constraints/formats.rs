//! The forms that a constraint can ask of a value.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use kubeplumb_model::kubeconfig::is_embedded;
use kubeplumb_syntax::go;

use crate::addresses::{host_bits, host_of, parse_all};
use crate::pem;

pub struct Format {
    pub name: &'static str,
    /// Completes "write ...".
    pub wanted: &'static str,
    pub accepts: fn(&str) -> bool,
}

const fn format(name: &'static str, wanted: &'static str, accepts: fn(&str) -> bool) -> Format {
    Format { name, wanted, accepts }
}

pub const ALL: &[Format] = &[
    format("ip", "an IP address", |text| each(text, is_ip)),
    format("cidr", "a range, such as 10.0.0.0/16", |text| each(text, is_cidr)),
    format("cidr-or-primary", "a range, such as 10.0.0.0/16, or `primary`", |text| {
        is_cidr(text) || matches!(text, "primary" | "localhost" | "all")
    }),
    format("subnet", "a range that starts at its first address, such as 10.244.1.0/24", |text| {
        text.to_lowercase().starts_with("usepodcidr") || text.parse::<IpNet>().is_ok_and(|range| range == range.trunc())
    }),
    format("address", "an IP address, with or without a port", |text| {
        is_ip(text) || text.parse::<SocketAddr>().is_ok()
    }),
    format("loopback", "a loopback address, such as 127.0.0.1:10249", |text| {
        text.parse::<IpAddr>().or_else(|_| host_of(text).parse()).is_ok_and(|address| address.is_loopback())
    }),
    format("port-range", "a range of ports, such as 30000-32767", |text| {
        let ports: Result<Vec<u16>, _> = text.split(['-', '+']).map(|port| port.trim().parse()).collect();
        ports.is_ok_and(|ports| ports.len() <= 2 && (text.contains('+') || ports.is_sorted()))
    }),
    format("url", "a URL with a scheme and a port, and no path", |text| each(text, is_etcd_url)),
    format("listener", "a URL with an IP address and a port, such as https://10.0.0.1:2379", |text| {
        let can_bind =
            |url: &str| url.starts_with("unix") || matches!(host_of(url), "" | "localhost") || is_ip(host_of(url));
        each(text, |url| is_etcd_url(url) && can_bind(url))
    }),
    format("https-url", "an https URL with no user, query or fragment", |text| {
        text.starts_with("https://")
            && !text.contains(['?', '#'])
            && !text[8..].split('/').next().unwrap_or_default().contains('@')
    }),
    format("https", "an https URL", |text| text.starts_with("https://")),
    format("unix-url", "a socket, such as unix:///run/kms.sock", |text| text.starts_with("unix:")),
    format("url-pattern", "a path that starts with a slash, and has `*` only at its end", |text| {
        text == "*" || text.starts_with('/') && !text.strip_suffix('*').unwrap_or(text).contains('*')
    }),
    format("absolute-path", "an absolute path", |text| text.starts_with('/')),
    format("path", "a file's path, or add `-data` to the key", |text| !is_embedded(text)),
    format("pem", "the certificate itself, in PEM", |text| text.contains("-----BEGIN CERTIFICATE-----")),
    format("issuer", "the URL up to `/.well-known`", |text| !text.contains("/.well-known/openid-configuration")),
    format("file-name", "a file's name, with no slash or blank", |text| !text.contains(['/', ' '])),
    format("dns-name", "a name of small letters, digits, dashes and dots", is_dns_name),
    format("api-group", "a group's name without a version, such as `apps`", |text| text == "*" || is_dns_name(text)),
    format("resource", "a resource in small letters, such as `secrets`, `widgets.example.com` or `*.*`", |text| {
        text != "*"
            && !text.contains(char::is_uppercase)
            && !text.ends_with(".events.k8s.io")
            && !text.ends_with(".extensions")
    }),
    format("policy-version", "`latest`, or a version such as v1.34", |text| {
        text == "latest" || text.strip_prefix("v1.").is_some_and(|minor| minor.parse::<u32>().is_ok())
    }),
    format("version", "the previous minor version, such as 1.33", |text| {
        text.strip_prefix("1.").is_some_and(|it| it.parse::<u32>().is_ok())
    }),
    format("override", "RESOURCE#VALUE", |text| text.contains('#')),
    format("origin", "a pattern that is anchored at both ends, such as `//example\\.com(:|$)`", |text| {
        (text.contains('^') || text.contains("//")) && text.contains(['$', ':'])
    }),
    format("hsts", "max-age=SECONDS, includeSubDomains or preload", |text| {
        matches!(text, "includeSubDomains" | "preload") || text.starts_with("max-age=")
    }),
    format("id-count", "a multiple of 65536", |text| {
        text.parse().is_ok_and(|count: u32| count > 0 && count.is_multiple_of(65536))
    }),
    format("members", "NAME=URL for each member, with commas between", |text| {
        each(text, |member| member.split_once('=').is_some_and(|(_, url)| is_etcd_url(url)))
    }),
    format("retention", "a number, or a duration such as 30m", |text| {
        text.parse::<u64>().is_ok() || go::duration(text).is_some()
    }),
    format("quantity", "a quantity, such as 10Mi", |text| go::quantity(text).is_some()),
    format("cpu-list", "a list of CPUs, such as 0-1,4", |text| {
        text.split(',').all(|part| {
            let ends: Result<Vec<u32>, _> = part.splitn(2, '-').map(str::parse).collect();
            ends.is_ok_and(|ends| ends.is_sorted())
        })
    }),
    format("cipher", "Go's names of cipher suites, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", |text| {
        each(text, is_cipher)
    }),
    format("http2-cipher", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 or its ECDSA twin, which HTTP/2 needs", |text| {
        text.starts_with("TLS_ECDHE_") && text.ends_with("_WITH_AES_128_GCM_SHA256")
    }),
    format("wanted-controller", "a controller to run", |text| !text.starts_with('-')),
    format("ipv4", "IPv4 first", |text| families(text).first() == Some(&true)),
    format("ipv6", "IPv6 first", |text| families(text).first() == Some(&false)),
    format("one-per-family", "one, or one for IPv4 and one for IPv6", |text| {
        matches!(families(text)[..], [] | [_] | [true, false] | [false, true])
    }),
    format("routable", "an address that is neither loopback nor link-local", |text| {
        !["127.", "169.254.", "fe80:"].iter().any(|start| text.starts_with(start)) && text != "::1"
    }),
    format("narrow-range", "at most a /12, or for IPv6 a /108", |text| {
        parse_all(text).iter().all(|range| host_bits(range) <= 20)
    }),
    format("wide-range", "a range of at least 8 addresses", |text| {
        parse_all(text).first().is_none_or(|range| host_bits(range) >= 3)
    }),
    format("host", "a DNS name or an IP address, with no scheme or port", |text| {
        is_ip(text) || is_dns_name(&text.trim_start_matches("*.").to_lowercase())
    }),
    format("endpoint", "HOST or HOST:PORT, with no scheme", |text| !text.contains(['/', ' '])),
    format("host-and-port", "HOST:PORT, with no scheme", |text| text.contains(':') && !text.contains("://")),
    format("with-scheme", "a URL with its scheme", |text| text.contains("://")),
    format("schemeless", "it without a scheme", |text| !text.contains("://")),
    format("proxy-url", "an http, https or socks5 URL", |text| {
        ["http://", "https://", "socks5://"].iter().any(|scheme| text.to_lowercase().starts_with(scheme))
    }),
    format("socket", "unix:// and then an absolute path, which makes three slashes", |text| {
        text.split_once("://")
            .is_none_or(|(scheme, path)| scheme == "npipe" || scheme == "unix" && path.starts_with('/'))
    }),
    format("label", "KEY=VALUE, each of at most 63 letters, digits, dashes, dots and underscores", is_label),
    format("label-key", "a label's key, such as example.com/role", is_label_key),
    format("label-value", "at most 63 letters, digits, dashes, dots and underscores", is_label_value),
    format("taint", "KEY=VALUE:EFFECT, with a key and a value as a label has them", |text| {
        each(text, |taint| taint.rsplit_once(':').is_none_or(|(label, _)| is_label(label)))
    }),
    format("switch", "`true` or `false`", |text| go::boolean(text).is_some()),
    format("api-switch", "GROUP/VERSION=true, or api/all=true", is_api_switch),
    format(
        "namespaced-sysctl",
        "a sysctl that a pod has of its own, such as net.* or kernel.shm*",
        is_namespaced_sysctl,
    ),
    format("slice", "a slice, since the systemd driver adds `.slice` to any other name", |text| {
        !text.ends_with(".service") && !text.ends_with(".scope")
    }),
    format("kubelet-plugin", "the name of a provider that is made for the kubelet", |text| {
        !text.starts_with("docker-credential-")
    }),
    format("dotted", "the full name, which starts with `io.containerd.`", |text| text.contains(['.', '/'])),
    format("capability", "pull, resolve or push", |text| {
        matches!(&*text.to_lowercase(), "pull" | "resolve" | "push" | "referrers")
    }),
    format("bootstrap-token", "what `kubeadm token generate` prints", |text| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '.';
        text.split('.').map(str::len).eq([6, 16]) && text.chars().all(is_plain)
    }),
    format("token-group", "a group that starts with `system:bootstrappers:`", |text| {
        text.starts_with("system:bootstrappers:")
    }),
    format("hex-key", "what `kubeadm certs certificate-key` prints", is_hex_of_32_bytes),
    format("ca-hash", "`sha256:` and 64 hex digits", |text| {
        text.to_lowercase().strip_prefix("sha256:").is_some_and(is_hex_of_32_bytes)
    }),
    format("aes-key", "16, 24 or 32 random bytes in base64", |text| matches!(decoded_length(text), 16 | 24 | 32)),
    format("secretbox-key", "32 random bytes in base64", |text| decoded_length(text) == 32),
];

fn each(text: &str, accepts: impl Fn(&str) -> bool) -> bool {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).all(accepts)
}

/// Kubernetes takes leading zeros, which Rust refuses.
fn is_ip(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok() || text.split('.').map(str::parse::<u8>).map(|it| it.is_ok()).eq([true; 4])
}

fn is_cidr(text: &str) -> bool {
    text.parse::<IpNet>().is_ok()
}

fn is_dns_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || "-.".contains(c))
}

fn is_etcd_url(text: &str) -> bool {
    match text.split_once("://") {
        Some(("http" | "https", rest)) => rest.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()),
        _ => text.starts_with("unix"),
    }
}

fn is_cipher(name: &str) -> bool {
    let ciphers: &[&str] = match name.split_once("_WITH_") {
        None => {
            return ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"]
                .contains(&name);
        }
        Some(("TLS_RSA", _)) => &["3DES_EDE_CBC_SHA"],
        Some(("TLS_ECDHE_RSA", _)) => &["3DES_EDE_CBC_SHA", "CHACHA20_POLY1305", "CHACHA20_POLY1305_SHA256"],
        Some(("TLS_ECDHE_ECDSA", _)) => &["CHACHA20_POLY1305", "CHACHA20_POLY1305_SHA256"],
        Some(_) => return false,
    };
    let shared = [
        "AES_128_GCM_SHA256",
        "AES_256_GCM_SHA384",
        "AES_128_CBC_SHA",
        "AES_256_CBC_SHA",
        "AES_128_CBC_SHA256",
        "RC4_128_SHA",
    ];
    name.split_once("_WITH_").is_some_and(|(_, cipher)| ciphers.contains(&cipher) || shared.contains(&cipher))
}

fn decoded_length(text: &str) -> usize {
    pem::base64(text).map_or(0, |bytes| bytes.len())
}

/// Of addresses or ranges, whether each is IPv4. An unspecified address stands for either.
fn families(text: &str) -> Vec<bool> {
    let addresses = parse_all::<IpAddr>(text).into_iter().filter(|address| !address.is_unspecified());
    addresses.chain(parse_all::<IpNet>(text).iter().map(IpNet::addr)).map(|address| address.is_ipv4()).collect()
}

fn is_label_value(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    let has_plain_ends = text.is_empty() || text.starts_with(is_plain) && text.ends_with(is_plain);
    text.len() <= 63 && has_plain_ends && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

fn is_label_key(text: &str) -> bool {
    let (domain, name) = text.split_once('/').unwrap_or(("a", text));
    is_dns_name(domain) && !name.is_empty() && is_label_value(name)
}

fn is_label(text: &str) -> bool {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    is_label_key(key) && is_label_value(value)
}

fn is_api_switch(text: &str) -> bool {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    let is_switch = value.is_empty() || go::boolean(value).is_some();
    match key.split('/').collect::<Vec<_>>()[..] {
        ["api", "all" | "ga" | "beta" | "alpha"] => matches!(value, "true" | "false"),
        ["api", "legacy"] => true,
        ["v1", ..] | ["api", "v1", ..] => is_switch,
        [group, version] | [group, version, _] => {
            group != "api" && version.starts_with('v') && is_switch && !key.contains(char::is_uppercase)
        }
        _ => false,
    }
}

fn is_namespaced_sysctl(text: &str) -> bool {
    let starts = ["kernel.shm", "kernel.msg", "kernel.sem", "kernel.domainname", "fs.mqueue.", "net.", "user."];
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_./".contains(c);
    let name = text.strip_suffix('*').unwrap_or(text);
    name.chars().all(is_plain) && starts.iter().any(|start| name.replace('/', ".").starts_with(start))
}

fn is_hex_of_32_bytes(text: &str) -> bool {
    text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit())
}
