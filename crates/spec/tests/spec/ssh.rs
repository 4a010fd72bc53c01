use kubeplumb_spec::{Plugin, Provider, SshAddress};

use crate::{HEADER, check, clean, only_error, parse, printed, refuses};

const SSH: &str = "\nprovider: ssh\ncontrolPlane: {hosts: [cp]}";

#[track_caller]
fn refuses_in_group(rule: &str, template: &str, values: &[&str]) {
    refuses(rule, &format!("nodeGroups: {{a: {{{template}}}}}{SSH}"), values);
}

#[test]
fn the_example_the_starter_and_the_manuals_check_clean() {
    let starter = kubeplumb_spec::STARTERS[1].1;
    let uncommented = starter.split_once("known hosts apply.\n").unwrap().1.replace("\n# Every group", "\n## ");
    let lines = uncommented.lines().map(|line| match line.trim_start().strip_prefix("# ") {
        Some(rest) if rest.contains(':') => line.replacen("# ", "", 1),
        _ => line.to_owned(),
    });
    let uncommented = format!("{HEADER}{}", lines.collect::<Vec<_>>().join("\n"));
    assert!(parse(&uncommented).spec.unwrap().groups[1].empty_dir_quota.is_some());
    let manuals = [include_str!("../../../../docs/ssh.md"), include_str!("../../../../docs/quota.md")];
    let snippets = manuals.iter().flat_map(|manual| manual.split("```yaml\n").skip(1));
    let snippets = snippets.map(|block| match block.split("```").next().unwrap() {
        whole if whole.starts_with("apiVersion") => whole.to_owned(),
        part => format!("{HEADER}{part}{SSH}"),
    });
    let example = include_str!("../../../../examples/ssh.yaml");
    for text in [example.into(), starter.into(), uncommented].into_iter().chain(snippets) {
        let checked = parse(&text);
        assert!(checked.findings.is_empty(), "{}", printed(&checked));
    }
}

#[test]
fn hosts_and_defaults() {
    let spec = clean(
        "provider: {ssh: {configFile: config}}\ncontrolPlane: {hosts: [a, b], endpoint: api}\n\
         nodeGroups: {empty: {sysctls: {vm.swappiness: 1}, emptyDirQuota: {perFSGroup: 1.5Gi}}}",
    );
    let Provider::Ssh(ssh) = &spec.provider else { panic!("{:?}", spec.provider) };
    assert_eq!(ssh.config_file.as_deref(), Some("/specs/config".as_ref()));
    assert_eq!((spec.endpoint.as_deref(), spec.network.plugin), (Some("api:6443"), Plugin::Flannel));
    assert_eq!((spec.groups[0].count, spec.groups[1].count), (2, 0));
    assert_eq!(spec.groups[1].empty_dir_quota.as_ref().unwrap().bytes, 3 << 29);
    clean(&format!("network: {{podCIDR: 10.77.0.0/16}}{SSH}"));
}

#[test]
fn addresses() {
    for (text, user, host, port) in [
        ("Node_1", None, "Node_1", None),
        ("ann@corp.example@192.0.2.1:2222", Some("ann@corp.example"), "192.0.2.1", Some(2222)),
        ("2001:db8::1", None, "2001:db8::1", None),
        ("root@[2001:db8::1]:22", Some("root"), "2001:db8::1", Some(22)),
    ] {
        let address = SshAddress::parse(text).unwrap();
        assert_eq!((address.user.as_deref(), &*address.host, address.port), (user, host, port));
        assert_eq!(address.to_string(), text);
    }
    let faulty = ["-oProxyCommand=x", "-l@a", "a b", "a;id", "$(id)@a", "a:0", "a:65536", "a:", "@a", "ssh://a", "[a]"];
    refuses_in_group("invalid-value", "hosts: ['@']", &faulty);
}

#[test]
fn what_is_refused() {
    refuses_in_group("unsupported", "@", &["count: 2", "machine: {type: large}"]);
    refuses_in_group("invalid-value", "emptyDirQuota: {perFSGroup: @}", &["0", "1024", "-1Gi", "500m", "1GB", "9Pi"]);
    refuses_in_group("invalid-value", "machine: {dataVolume: @}", &["100Gi", "/srv", "/dev/../etc"]);
    refuses_in_group("invalid-value", "hosts: [{address: a, @}]", &["nodeIP: 127.0.0.1", "nodeIP: a", "name: A"]);
    let twice = ["root@CP", "{address: a, name: n}, {address: b, name: n}"];
    refuses_in_group("duplicate-key", "hosts: [@]", &twice);
    refuses("missing-key", "controlPlane: {hosts: [@]}\nprovider: ssh", &[""]);
    refuses("invalid-value", "controlPlane: {hosts: [a], endpoint: '@'}\nprovider: ssh", &["https://a", "a:0", "a:b"]);
    refuses("unsupported", &format!("network: {{plugin: @}}{SSH}"), &["builtin"]);
}

#[test]
fn etcds_flags_are_those_of_the_version_that_runs() {
    let body = "provider: ssh\ncontrolPlane: {hosts: [a], etcd: {flags: {feature-gates: A=true}}}";
    clean(body);
    assert!(only_error(check(&format!("{body}\nimages: {{etcdTag: 3.5.16-0}}"))).message.ends_with("added in 3.6"));
}

#[test]
fn kubernetes_1_36_needs_etcd_3_6() {
    let spec = |minor, tag| {
        let header = crate::HEADER.replace("1.34", minor);
        crate::parse(&format!("{header}images: {{etcdTag: {tag}}}\nprovider: ssh\ncontrolPlane: {{hosts: [a]}}"))
    };
    let error = crate::only_error(spec("1.36", "3.5.24-0"));
    assert_eq!((error.rule, error.at.line), ("conflict", 5), "{}", error.message);
    assert!(spec("1.35", "3.5.24-0").spec.is_some() && spec("1.36", "v3.6.8").spec.is_some());
}
