//! Versions, from the places that tell them.

use std::io::Read;

use memchr::memmem;

use crate::files::{Entry, Files};

/// The second number of `1.34`, `v1.34.3` or `v1.30.2+k3s1`, if the first is `major`.
pub fn minor(version: &str, major: u32) -> Option<u32> {
    let rest = version.strip_prefix('v').unwrap_or(version).strip_prefix(&format!("{major}."))?;
    rest.split(['.', '-', '+']).next()?.parse().ok()
}

pub fn of_image(image: &str, major: u32) -> Option<u32> {
    minor(image.split('@').next()?.rsplit_once(':')?.1, major)
}

pub fn dpkg_status(files: &dyn Files) -> Option<String> {
    std::io::read_to_string(open(files, "/var/lib/dpkg/status", 16 << 20)?).ok()
}

fn open(files: &dyn Files, path: &str, most: u64) -> Option<impl Read> {
    let (real, Entry::File { .. }) = files.resolve(path).ok()? else { return None };
    Some(files.open(&real).ok()?.take(most))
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

/// The version that was linked into a kubelet, k3s or RKE2. Running it with `--version` takes several times as long.
///
/// Go's linker ends such a string with a NUL. Kubernetes has it twice, and a distribution's has a `+` in it.
pub fn of_program(files: &dyn Files, path: &str) -> Option<u32> {
    const MAX_BYTES: u64 = 512 << 20;
    const CHUNK: u64 = 256 << 10;
    const OVERLAP: usize = 128;
    let mut program = open(files, path, MAX_BYTES)?;
    let (finder, mut window) = (memmem::Finder::new("\0v1."), Vec::with_capacity(CHUNK as usize + OVERLAP));
    while program.by_ref().take(CHUNK).read_to_end(&mut window).ok()? > 0 {
        for start in finder.find_iter(&window) {
            let mut strings = window[start..window.len().min(start + OVERLAP)]
                .split(|&byte| byte == 0)
                .filter(|text| !text.is_empty());
            let Some(version) = strings.next().and_then(|text| str::from_utf8(text).ok()) else { continue };
            if version.contains('+') || strings.next() == Some(version.as_bytes()) {
                return minor(version, 1);
            }
        }
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Overlay;

    #[test]
    fn each_source_gives_the_minor() {
        assert_eq!(["1.30", "v1.9.11+k3s1", "2.1", "1.x"].map(|text| minor(text, 1)), [Some(30), Some(9), None, None]);
        assert_eq!(of_image("registry.test:5000/etcd:3.5.16-0@sha256:00", 3), Some(5));
        assert_eq!(of_path("/var/lib/rancher/rke2/data/v1.30.2-rke2r1-0a/bin"), Some(30));
        let status = "Package: kubelet\nStatus: deinstall ok config-files\nVersion: 1.2\n\n\
                      Package: containerd\nStatus: install ok installed\nVersion: 1:2.0.5-1\n";
        assert_eq!([of_package(status, &["kubelet"]), of_package(status, &["containerd"])], [None, Some("2.0.5-1")]);
    }

    #[test]
    fn a_program_tells_its_version_even_across_two_reads() {
        let mut files = Overlay::default();
        files.write("/kubelet", format!("\0v1.2.0\0{}\0v1.34.3\0v1.34.3\0", "x".repeat((256 << 10) - 20)));
        assert_eq!(of_program(&files, "/kubelet"), Some(34));
    }
}
