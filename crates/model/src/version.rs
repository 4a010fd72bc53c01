//! Versions, from the places that tell them.

/// The second number of `1.34`, `v1.34.3` or `v1.30.2+k3s1`, if the first is `major`.
pub fn minor(version: &str, major: u32) -> Option<u32> {
    let rest = version.strip_prefix('v').unwrap_or(version).strip_prefix(&format!("{major}."))?;
    rest.split(['.', '-', '+']).next()?.parse().ok()
}

pub fn of_image(image: &str, major: u32) -> Option<u32> {
    minor(image.split('@').next()?.rsplit_once(':')?.1, major)
}

/// The upstream version of an installed Debian package.
pub fn of_package<'a>(dpkg_status: &'a str, names: &[&str]) -> Option<&'a str> {
    let is_it = |entry: &&str| {
        let name = entry.strip_prefix("Package: ").and_then(|rest| rest.lines().next());
        name.is_some_and(|name| names.contains(&name)) && entry.contains(" ok installed")
    };
    let entry = dpkg_status.split("\n\n").find(is_it)?;
    entry.lines().find_map(|line| line.strip_prefix("Version: "))?.rsplit(':').next()
}

/// From a path with a folder named after the version, such as RKE2's `data/v1.30.2-rke2r1-0a1b/bin`.
pub fn of_path(path: &str) -> Option<u32> {
    path.split('/').filter(|part| part.matches('.').count() >= 2).find_map(|part| minor(part, 1))
}
