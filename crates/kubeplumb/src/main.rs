//! One spec becomes a Kubernetes cluster, with every setting proved.

fn main() {}
