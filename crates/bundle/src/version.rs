/// `1.34.3`, from a version as a Kubernetes program prints it: `Kubernetes v1.34.3+vendor` or `v1.34.3-dirty`.
pub fn bare_version(printed: &str) -> &str {
    let version = printed.trim().trim_start_matches("Kubernetes ").trim_start_matches('v');
    version.split(['-', '+']).next().unwrap_or_default()
}

#[test]
fn what_surrounds_a_version_is_left_out() {
    for printed in ["1.34.3", "v1.34.3\n", "Kubernetes v1.34.3+k3s1\n", "v1.34.3-eks-1+a"] {
        assert_eq!(bare_version(printed), "1.34.3");
    }
}
