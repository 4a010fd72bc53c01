//! What to say of a variable that nothing translated. An installer's variable that is not listed gets a warning.

use std::sync::LazyLock;

use regex::RegexSet;

use crate::ansible::Outcome;
use crate::data::Data;
use crate::draft::Fate::{self, Note, Warning};
use crate::draft::Topic;

const fn add_on(what: &'static str) -> Fate {
    Note(Topic("add-on", what, "install a replacement in the new cluster if you need one"))
}

const fn installer(what: &'static str) -> Fate {
    Note(Topic("installer-only", what, Topic::NOTHING_TO_DO))
}

const MISPLACED: Fate = Warning(
    "is set where it does not count: a cluster's settings are its first master's, and a group's its first node's",
    "if you want this value, set it there and import again",
);

/// The first that matches the variable's name counts.
const FATES: &[(&str, Fate)] = &[
    (
        "^ansible_(ssh_)?private_key_file$",
        Warning(
            "is for ssh's own configuration",
            "add an `IdentityFile` line to ~/.ssh/config, or to the file of `--ssh-config`",
        ),
    ),
    (
        "^ansible_(ssh|scp|sftp)_(common_|extra_)?args$",
        Warning(
            "is for ssh's own configuration",
            "write the options in ~/.ssh/config, or in the file of `--ssh-config`",
        ),
    ),
    (
        "^ansible_.*pass",
        Warning("is a password, which is never copied", "use a key for ssh, and a sudo without a password"),
    ),
    ("^openshift_node_(labels|kubelet_args)", MISPLACED),
    ("^ansible_(become|sudo)$", Note(Topic::ALREADY_SO)),
    ("^ansible_(ssh_)?(user|host|port)$", installer("no node is reached with these")),
    (
        "^openshift_(hosted|router|registry|master_default_subdomain|additional_registry)|^osm_default_subdomain",
        add_on("the router and the registry are OpenShift's"),
    ),
    ("^openshift_logging", add_on("the logging stack is OpenShift's")),
    (
        "^openshift_(metrics|prometheus|grafana|cluster_monitoring|monitor|node_problem)",
        add_on("metrics and monitoring are OpenShift's"),
    ),
    (
        "^openshift_(storage|persistentlocal|master_dynamic_prov|provisioners)|^osn_storage|^glusterfs_",
        add_on("these kinds of storage are OpenShift's"),
    ),
    (
        "service_(catalog|broker)|^openshift_(enable_olm|management|cfme|descheduler|autoheal)",
        add_on("the service catalog and the operators are OpenShift's"),
    ),
    ("^openshift_(web_)?console|^openshift_master_(console|logout)|cockpit", add_on("the web console is OpenShift's")),
    (
        "^openshift_(build|examples|install_examples|additional_projects|cluster_content|master_image_policy)|^osm_(project|mcs|uid)",
        add_on("builds, image streams and projects are OpenShift's"),
    ),
    (
        "^openshift_master_(identity|htpasswd|manage_htpasswd|ldap|openid|github|request_header|oauth|session|(access|auth)_token)",
        Note(Topic(
            "add-on",
            "logins through OAuth are OpenShift's",
            "set the API server's `authentication-config` flag",
        )),
    ),
    (
        "^openshift_cloudprovider_(openstack_(auth_url|username|password|domain_|tenant_|ca_file)|aws_)|^openshift_gcp_iam",
        Note(Topic(
            "credentials",
            "credentials are never copied",
            "give kubeplumb the cloud's own: clouds.yaml, OS_* or AWS_* variables",
        )),
    ),
    (
        "^openshift_cloudprovider_(vsphere|azure)",
        Note(Topic(
            "cloud",
            "these are for a cloud that kubeplumb does not support",
            "give them to that cloud's own drivers",
        )),
    ),
    (
        "^openshift_cloudprovider_openstack_blockstorage_version",
        installer("Cinder's driver uses version 3, and needs none of these"),
    ),
    (
        r"^openshift_aws_(create_|build_ami|iam_cert|s3_|wait_|ami_(copy|name|encrypt))|^openshift_aws_.*\]\.(name|tags)$|^openshift_aws_vpc(_name|\.name)$",
        installer("these named or steered what the installer made on AWS, and kubeplumb makes a stack of its own"),
    ),
    (
        "^(rhsub|rhsm|oreg)_|^openshift_(additional_repos|repos_|enable_(origin_repo|.*excluder))",
        installer("these are about OpenShift's packages and images"),
    ),
    (
        "^(openshift_)?deployment_type$|^ansible_|^debug_level$|^containerized$|^openshift_(disable_check|check_|.*hostname_check|master_cluster_method|upgrade_|.*_hook$|enable_unsupported|clock_|generate_no_proxy|public_(hostname|ip)$)",
        installer("these steered only Ansible and the installer"),
    ),
    (
        "^osm_default_node_selector",
        Warning("is not kept: a pod without a selector may run on any worker", "give the other groups `taints`"),
    ),
    (
        "^openshift_(docker|crio|use_crio)|^(container_runtime|docker)_",
        Warning(
            "is about Docker or CRI-O, and nodes run containerd",
            "see the groups' `containerd` and `machine.dataVolume`",
        ),
    ),
    (
        "open_ports$|^os_firewall",
        Warning("is not kept: kubeplumb does not manage a host's firewall", "open the ports yourself"),
    ),
    (
        "^openshift_master_audit",
        Warning(
            "is not kept: nothing is audited",
            "set the API server's `audit-policy-file` and `audit-log-path` flags",
        ),
    ),
    (
        "^openshift_encryption",
        Warning(
            "is not kept: Secrets are not encrypted in etcd",
            "set the API server's `encryption-provider-config` flag, and deliver the file with `secretFrom`",
        ),
    ),
    ("(?i)^(openshift|osm|osn|os|etcd|r_openshift|calico|flannel|kuryr)_", Fate::NO_COUNTERPART),
];

pub fn fate(data: &Data, outcome: &Outcome) -> Fate {
    static PATTERNS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(FATES.iter().map(|(pattern, _)| pattern)).expect("they are constants"));
    let name = &*data.origin.name;
    match PATTERNS.matches(name).iter().next() {
        _ if outcome.overridden.contains(&data.origin) => Note(Topic::OVERRIDDEN),
        _ if name.starts_with("openshift_use_") && data.is_on() == Some(false) => Note(Topic::UNSET),
        _ if outcome.misplaced.contains(&data.origin) && !name.starts_with("ansible_") => MISPLACED,
        Some(first) => FATES[first].1,
        None if outcome.referenced.contains(&data.origin) => {
            Note(Topic("referenced", "these count only through the variables that refer to them", Topic::NOTHING_TO_DO))
        }
        // A part of one of the user's own variables, which the installer was given whole.
        None if name != data.origin.variable() => Fate::NO_COUNTERPART,
        None => Note(Topic(
            "foreign",
            "these are not the installer's variables",
            "if your own playbooks read them, port those",
        )),
    }
}
