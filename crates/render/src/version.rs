//! Going back to earlier settings never goes back to an earlier Kubernetes or etcd.

use kubeplumb_protocol::paths::{ADD_ONS, CLUSTER_CONFIGURATION, CONTAINERD_CONFIG};
use kubeplumb_protocol::{Bundle, Content};
use serde_json::Value;

use crate::draft::HEADER;
use crate::yaml;

/// The lines of generated files that follow from the version, and that no spec can set.
const LINES: [(&str, &str); 2] =
    [(CLUSTER_CONFIGURATION, "kubernetesVersion:"), (CONTAINERD_CONFIG, "sandbox_image =")];
const OWN_IMAGE: &str = "images.cloudController";

/// `earlier` as it would have been rendered for the version of `present`.
pub fn at_version_of(present: &Bundle, mut earlier: Bundle) -> Bundle {
    let follows_version =
        |name: &String| [Bundle::VERSION, Bundle::ETCD_TAG, "images.repository"].contains(&name.as_str());
    earlier.settings.remove(Bundle::ETCD_TAG);
    earlier.settings.extend(present.settings.clone().into_iter().filter(|(name, _)| follows_version(name)));
    if earlier.etcd_tag() != present.etcd_tag()
        && let Some(Content::Text(text)) = earlier.files.get_mut(CLUSTER_CONFIGURATION).map(|it| &mut it.content)
        && let Ok(mut configuration) = serde_saphyr::from_str::<Value>(text)
        && let Some(etcd) = configuration["etcd"]["local"].as_object_mut()
    {
        etcd.remove("imageTag");
        etcd.extend(present.etcd_tag().map(|tag| ("imageTag".into(), tag.into())));
        *text = format!("{HEADER}{}", yaml(&configuration));
    }
    for (path, start) in LINES {
        let wanted = present.text(path).and_then(|text| text.lines().find(|line| line.starts_with(start)));
        if let (Some(wanted), Some(Content::Text(text))) =
            (wanted, earlier.files.get_mut(path).map(|it| &mut it.content))
        {
            *text = text.lines().flat_map(|line| [if line.starts_with(start) { wanted } else { line }, "\n"]).collect();
        }
    }
    if earlier.settings.get(OWN_IMAGE) == present.settings.get(OWN_IMAGE)
        && let (Some(wanted), Some(Content::Text(text))) =
            (present.text(ADD_ONS), earlier.files.get_mut(ADD_ONS).map(|it| &mut it.content))
    {
        *text = text.lines().flat_map(|line| [with_image_from(wanted, line), "\n"]).collect();
    }
    earlier
}

/// The line of `present` that names the same image, whatever its tag.
fn with_image_from<'a>(present: &'a str, line: &'a str) -> &'a str {
    let image = |line: &'a str| line.rsplit_once(':').filter(|(start, _)| start.contains("\"image\":")).map(|it| it.0);
    present.lines().find(|other| image(line).is_some() && image(other) == image(line)).unwrap_or(line)
}
