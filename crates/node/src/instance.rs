//! Which of a cloud's machines this is.

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::cloud::Platform;
use serde::Deserialize;

const INSTANCE_DATA: &str = "/run/cloud-init/instance-data.json";

#[derive(Debug, PartialEq, Eq)]
pub struct Instance {
    pub provider_id: String,
    /// EC2's machines have none of their own, so there it is only the end of one.
    pub name: String,
}

#[derive(Deserialize)]
struct Metadata {
    instance_id: String,
    local_hostname: String,
    availability_zone: Option<String>,
}

pub fn identify(platform: &Platform) -> Result<Instance> {
    let maker = fs_err::read_to_string("/sys/class/dmi/id/product_name").unwrap_or_default();
    // Google's own images have no cloud-init.
    if matches!(platform, Platform::Gce { .. }) && maker.trim() == "Google Compute Engine" {
        return instance(platform, from_googles_server()?);
    }
    let text = fs_err::read_to_string(INSTANCE_DATA).context("cloud-init must tell which machine this is")?;
    described(platform, &text)
}

/// `text` is cloud-init's instance data.
pub fn described(platform: &Platform, text: &str) -> Result<Instance> {
    #[derive(Deserialize)]
    struct InstanceData {
        v1: Metadata,
    }
    let data: InstanceData = serde_json::from_str(text).with_context(|| format!("cannot use {INSTANCE_DATA}"))?;
    instance(platform, data.v1)
}

fn from_googles_server() -> Result<Metadata> {
    let ask = |key: &str| {
        let url = format!("http://metadata.google.internal/computeMetadata/v1/instance/{key}");
        let request = ureq::get(url).header("Metadata-Flavor", "Google").config().proxy(None).build();
        request.call()?.into_body().read_to_string()
    };
    let availability_zone = ask("zone")?.rsplit('/').next().map(String::from);
    Ok(Metadata { instance_id: ask("id")?, local_hostname: ask("name")?, availability_zone })
}

fn instance(platform: &Platform, metadata: Metadata) -> Result<Instance> {
    let Metadata { instance_id: id, local_hostname, availability_zone } = metadata;
    let zone = || availability_zone.as_deref().context("the machine's metadata has no zone");
    let name = local_hostname.split('.').next().unwrap_or_default().to_lowercase();
    // The controller deletes a Node whose machine it cannot find, so a doubtful ID is worse than none.
    Ok(match platform {
        Platform::OpenStack => {
            ensure!(id.len() == 36 && !id.starts_with("i-"), "`{id}` is not the ID of an OpenStack server");
            Instance { provider_id: format!("openstack:///{id}"), name }
        }
        Platform::Aws => {
            let name = id.strip_prefix("i-").with_context(|| format!("`{id}` is not the ID of an EC2 instance"))?;
            Instance { provider_id: format!("aws:///{}/{id}", zone()?), name: name.into() }
        }
        Platform::Gce { project } => {
            ensure!(id.parse::<u64>().is_ok(), "`{id}` is not the ID of a GCE instance");
            Instance { provider_id: format!("gce://{project}/{}/{name}", zone()?), name }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cloud_has_its_own_form_and_refuses_anothers_machine() {
        const UUID: &str = "0b1c2d3e-0000-4000-8000-000000000001";
        let platforms = [Platform::OpenStack, Platform::Aws, Platform::Gce { project: "p".into() }];
        let expected = [&format!("openstack:///{UUID}"), "aws:///z/i-0abc", "gce://p/z/web-1"];
        for (own, id) in [UUID, "i-0abc", "4711"].into_iter().enumerate() {
            for (asked, platform) in platforms.iter().enumerate() {
                let (local_hostname, availability_zone) = ("web-1.internal".into(), Some("z".into()));
                let found = instance(platform, Metadata { instance_id: id.into(), local_hostname, availability_zone });
                assert_eq!(found.ok().map(|it| it.provider_id).as_deref(), (own == asked).then_some(expected[own]));
            }
        }
    }
}
