//! Which version of Kubernetes a node runs.

/// The second number of `1.34`, `v1.34.3` or `v1.30.2+k3s1`, if the first is `major`.
pub fn minor(version: &str, major: u32) -> Option<u32> {
    let rest = version.strip_prefix('v').unwrap_or(version).strip_prefix(&format!("{major}."))?;
    rest.split(['.', '-', '+']).next()?.parse().ok()
}

pub fn of_image(image: &str, major: u32) -> Option<u32> {
    minor(image.split('@').next()?.rsplit_once(':')?.1, major)
}
