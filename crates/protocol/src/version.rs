use semver::Version;

/// This program's. It is kept behind a label, so that it can be found in a binary that cannot be run.
pub fn own() -> &'static str {
    const LABEL: &str = "kubeplumb-version=";
    &std::hint::black_box(concat!("kubeplumb-version=", env!("CARGO_PKG_VERSION")))[LABEL.len()..]
}

pub fn is_newer(version: &str, than: &str) -> bool {
    matches!((Version::parse(version), Version::parse(than)), (Ok(version), Ok(than)) if version > than)
}

pub fn minor(version: &str) -> u64 {
    Version::parse(version).map_or(0, |version| version.minor)
}

/// `1.34.3`, from a version as a Kubernetes program prints it: `Kubernetes v1.34.3+vendor` or `v1.34.3-dirty`.
pub fn bare_version(printed: &str) -> &str {
    let version = printed.trim().trim_start_matches("Kubernetes ").trim_start_matches('v');
    version.split(['-', '+']).next().unwrap_or_default()
}

/// etcd's minor and patch version, from a version, a tag such as `v3.6.8-0`, or an image's whole name.
pub fn etcd_version(image: &str) -> Option<(u32, u32)> {
    let tag = image.split('@').next()?.rsplit(':').next()?;
    let mut numbers = bare_version(tag).strip_prefix("3.")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or_default()))
}

#[test]
fn etcds_version_is_read_from_its_image() {
    for image in ["3.6.8", "v3.6.8", "host:5000/etcd:3.6.8-0", "etcd:3.6.8-0@sha256:00"] {
        assert_eq!(etcd_version(image), Some((6, 8)));
    }
    assert_eq!(etcd_version("etcd:latest"), None);
}

#[test]
fn what_surrounds_a_version_is_left_out() {
    for printed in ["1.34.3", "v1.34.3\n", "Kubernetes v1.34.3+k3s1\n", "v1.34.3-eks-1+a"] {
        assert_eq!(bare_version(printed), "1.34.3");
    }
}
