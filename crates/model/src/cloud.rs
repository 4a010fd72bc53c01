//! A cloud provider's configuration file.

use kubeplumb_syntax::gcfg::{self, Section, Variable};

use crate::config::{Config, Format};
use crate::document::Document;
use crate::files::{Files, file_name};
use crate::shape::{Family, Shape};

/// Where installers put the file, for readers that are not on the node's disk.
pub const USUAL_PATHS: [&str; 16] = [
    "/etc/gce.conf",
    "/etc/kubernetes/aws.conf",
    "/etc/kubernetes/azure.json",
    "/etc/kubernetes/cloud-config",
    "/etc/kubernetes/cloud-config-occm",
    "/etc/kubernetes/cloud.conf",
    "/etc/kubernetes/cloud.config",
    "/etc/kubernetes/cloud_config",
    "/etc/kubernetes/gce.conf",
    "/etc/kubernetes/kube_openstack_config",
    "/etc/kubernetes/vsphere.conf",
    "/etc/origin/cloudprovider/aws.conf",
    "/etc/origin/cloudprovider/azure.conf",
    "/etc/origin/cloudprovider/gce.conf",
    "/etc/origin/cloudprovider/openstack.conf",
    "/etc/origin/cloudprovider/vsphere.conf",
];

/// Each provider, with the first version of Kubernetes that no longer holds it.
pub const PROVIDERS: [(&str, u32); 5] = [("openstack", 26), ("aws", 27), ("azure", 30), ("vsphere", 30), ("gce", 31)];

/// One in gcfg's syntax.
#[derive(Debug, Clone)]
pub struct CloudConfig {
    pub path: String,
    /// `None` if neither a flag, the file's name nor its keys tell.
    pub provider: Option<&'static str>,
    /// Read by a provider that is built into Kubernetes.
    pub in_tree: bool,
    pub parsed: gcfg::Config,
    pub shape: Shape,
}

pub enum CloudFile {
    Ini(CloudConfig),
    Structured(Config),
}

/// `named` is the provider that the reader's flags give.
pub fn load(files: &dyn Files, path: &str, named: Option<&str>, in_tree: bool) -> Option<CloudFile> {
    let text = files.read(path).ok()?;
    let mut providers = PROVIDERS.into_iter().map(|(name, _)| name);
    let by_flag = providers.clone().find(|name| named == Some(name));
    let provider = by_flag.or_else(|| providers.find(|name| file_name(path).contains(name))).or_else(|| by_keys(&text));
    let is_ini = text.lines().any(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with('['));
    let structured = match provider {
        Some("azure") => Some((Format::Azure, "azure")),
        Some("vsphere") if !is_ini && !in_tree => Some((Format::VSphere, "vsphere yaml")),
        _ => None,
    };
    Some(match structured {
        Some((format, name)) => {
            CloudFile::Structured(Config::named(format, Document::load(files, path)?, Family::Cloud, name))
        }
        None if provider.is_none() && !is_ini => return None,
        None => {
            let shape = provider.map_or(Shape::Any, |name| Shape::named(Family::Cloud, name));
            CloudFile::Ini(CloudConfig {
                path: path.to_owned(),
                provider,
                in_tree,
                parsed: gcfg::parse(path, &text),
                shape,
            })
        }
    })
}

/// The provider of which the text holds the most telling keys.
pub fn by_keys(text: &str) -> Option<&'static str> {
    const TELLING: [(&str, &[&str]); 5] = [
        ("gce", &["multizone", "node-tags", "network-project-id", "local-zone", "node-instance-prefix", "project-id"]),
        ("aws", &["kubernetescluster", "disablesecuritygroupingress", "rolearn", "routetableid", "elbsecuritygroup"]),
        ("vsphere", &["virtualcenter", "vcenter:", "datacenter", "insecure-flag", "insecureflag"]),
        ("azure", &["aadclient", "subscriptionid", "resourcegroup", "vnetname"]),
        ("openstack", &["auth-url", "auth_url", "tenant-", "application-credential", "[loadbalancer]", "use-clouds"]),
    ];
    let text = text.to_lowercase();
    let counts = TELLING.iter().map(|(name, keys)| (*name, keys.iter().filter(|key| text.contains(*key)).count()));
    counts.filter(|&(_, count)| count > 0).max_by_key(|&(_, count)| count).map(|(name, _)| name)
}

impl CloudConfig {
    pub fn variables(&self) -> impl DoubleEndedIterator<Item = (&Section, &Variable)> {
        self.parsed
            .sections
            .iter()
            .flat_map(|section| section.variables.iter().map(move |variable| (section, variable)))
    }

    /// The occurrence that counts, unless it is empty. Names match in any case.
    pub fn get(&self, section: &str, key: &str) -> Option<&Variable> {
        let is_it = |(holder, variable): &(&Section, &Variable)| {
            let in_section = holder.name.eq_ignore_ascii_case(section) && holder.subsection.is_none();
            in_section && variable.name.eq_ignore_ascii_case(key)
        };
        let (_, variable) = self.variables().rfind(is_it)?;
        Some(variable).filter(|variable| variable.value.as_deref() != Some(""))
    }

    /// False for a subsection of a section that takes none.
    pub fn reads(&self, section: &Section) -> bool {
        let takes_subsection = matches!(self.shape.field(&section.name, true), Some(Shape::Map(_) | Shape::Any));
        // Cinder's CSI driver takes several clouds as [Global "name"].
        let is_cinders =
            self.provider == Some("openstack") && !self.in_tree && section.name.eq_ignore_ascii_case("Global");
        section.subsection.is_none() || takes_subsection || is_cinders
    }

    /// The keys that a section may hold; `None` if the provider does not know it.
    pub fn section_shape(&self, section: &Section) -> Option<&Shape> {
        match self.shape.field(&section.name, true)? {
            Shape::Map(subsection) => Some(subsection),
            shape => Some(shape),
        }
    }
}
