use super::*;

const DUAL: &str = "network: {podCIDR: [10.244.0.0/16, 'fd00:1::/56'], serviceCIDR: @}";

#[test]
fn dual_stack_takes_two_ranges_for_both() {
    let network = clean(&DUAL.replace('@', "[10.96.0.0/16, 'FD00:2:0::/112']")).network;
    assert_eq!(
        [network.pod_ranges(), network.service_ranges()],
        ["10.244.0.0/16,fd00:1::/56", "10.96.0.0/16,fd00:2::/112"]
    );
    assert_eq!(clean("network: {podCIDR: [10.8.0.0/16]}").network.pod_ranges(), "10.8.0.0/16");
    let after_ipv4 = DUAL.replace('@', "[10.96.0.0/16, '@']");
    refuses("conflict", DUAL, &["10.96.0.0/16", "[10.244.0.0/24, 'fd00:2::/112']"]);
    refuses("conflict", &after_ipv4, &["fd00:1::/112", "fe80::/112", "fd77::/112"]);
    refuses("invalid-value", &after_ipv4, &["fd00:2::/64", "fd00:2::1/112", "10.97.0.0/16", "none"]);
    refuses("invalid-value", DUAL, &["[]"]);
    refuses("unsupported", DUAL, &["['fd00:2::/112', 10.96.0.0/16]"]);
}

#[test]
fn a_virtual_address_is_a_free_one_and_is_in_the_certificate() {
    let template = "controlPlane: {hosts: [192.0.2.1], virtualIP: @}\nprovider: ssh";
    assert_eq!(clean(&template.replace('@', "192.0.2.9, certSANs: 192.0.2.9")).cert_sans, ["192.0.2.9"]);
    assert_eq!(clean(&template.replace('@', "192.0.2.9")).cert_sans, ["192.0.2.9"]);
    refuses("conflict", template, &["192.0.2.1", "10.96.0.5", "10.244.3.3"]);
    refuses("invalid-value", template, &["api.example", "127.0.0.2", "224.0.0.18", "192.0.2.9/24", "'fd00::1'"]);
    refuses("unsupported", "controlPlane: {virtualIP: @}", &["192.0.2.9"]);
}

#[test]
fn each_data_folder_is_its_programs_own() {
    let template = "nodeGroups: {a: {machine: {@}}}\ncontrolPlane: {hosts: [a]}\nprovider: ssh";
    let folders = template.replace('@', "dataFolders: {@}");
    refuses(
        "invalid-path",
        &folders,
        &["kubelet: /var/lib", "kubelet: /", "kubelet: /var/lib/kubelet/a", "kubelet: /etc/a"],
    );
    refuses("invalid-value", &folders, &["kubelet: data", "kubelet: /a/../etc", "kubelet: '/a %n'"]);
    refuses("conflict", &folders, &["etcd: /data", "containerd: /data, kubelet: /data/kubelet"]);
    refuses("conflict", template, &["dataVolume: /dev/vdb, dataFolders: {kubelet: /data}"]);
}

#[test]
fn only_a_pod_network_of_ones_own_does_without_ranges() {
    let manager = "controlPlane: {controllerManager: {flags: {allocate-node-cidrs: @}}}";
    refuses("conflict", manager, &["false"]);
    clean(&format!("{}\nnetwork: {{plugin: none}}", manager.replace('@', "false")));
}
