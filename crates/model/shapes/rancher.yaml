# The keys of config.yaml in any release of k3s and RKE2.
shared:
  agent: &agent
    config c debug v vmodule log l alsologtostderr token t token-file server s data-dir d cluster-secret: scalar
    node-name with-node-id selinux disable-selinux lb-server-port protect-kernel-defaults snapshotter: scalar
    image-credential-provider-bin-dir image-credential-provider-config container-runtime-endpoint pause-image: scalar
    default-runtime disable-default-registry-endpoint nonroot-devices private-registry resolv-conf: scalar
    bind-address enable-pprof system-default-registry: scalar
    node-label node-taint node-ip i node-external-ip node-internal-dns node-external-dns airgap-extra-registry: scalars
    kubelet-arg kube-proxy-arg: scalars
  server: &server
    advertise-address tls-san-security cluster-domain service-node-port-range egress-selector-mode: scalar
    write-kubeconfig o write-kubeconfig-mode write-kubeconfig-group write-kubeconfig-name: scalar
    agent-token agent-token-file cluster-reset cluster-reset-restore-path: scalar
    datastore-endpoint datastore-cafile datastore-certfile datastore-keyfile: scalar
    disable-agent disable-apiserver disable-controller-manager disable-scheduler disable-etcd: scalar
    disable-cloud-controller disable-kube-proxy embedded-registry supervisor-metrics servicelb-namespace: scalar
    secrets-encryption secrets-encryption-provider helm-job-image: scalar
    etcd-expose-metrics etcd-disable-snapshots etcd-snapshot-name etcd-snapshot-schedule-cron etcd-snapshot-dir: scalar
    etcd-snapshot-retention etcd-snapshot-compress etcd-snapshot-reconcile-interval: scalar
    etcd-s3 etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-skip-ssl-verify etcd-s3-access-key etcd-s3-secret-key: scalar
    etcd-s3-session-token etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-region etcd-s3-folder: scalar
    etcd-s3-retention etcd-s3-proxy etcd-s3-config-secret etcd-s3-insecure etcd-s3-timeout: scalar
    tls-san cluster-cidr service-cidr cluster-dns disable: scalars
    kube-apiserver-arg kube-controller-manager-arg kube-scheduler-arg etcd-arg: scalars
    kube-cloud-controller-manager-arg helm-controller-arg: scalars
  k3s: &k3s
    docker rootless prefer-bundled-bin image-service-endpoint disable-apiserver-lb vpn-auth vpn-auth-file: scalar
    flannel-iface flannel-conf flannel-cni-conf no-flannel: scalar
  rke2: &rke2
    profile cloud-provider-name cloud-provider-config node-name-from-cloud-provider-metadata kubelet-path: scalar
    audit-policy-file pod-security-admission-config-file runtime-image etcd-image kube-proxy-image: scalar
    kube-apiserver-image kube-controller-manager-image kube-scheduler-image cloud-controller-manager-image: scalar
    control-plane-resource-requests control-plane-resource-limits control-plane-probe-configuration: scalars
    kube-apiserver-extra-mount kube-controller-manager-extra-mount kube-scheduler-extra-mount: scalars
    kube-proxy-extra-mount etcd-extra-mount cloud-controller-manager-extra-mount: scalars
    kube-apiserver-extra-env kube-controller-manager-extra-env kube-scheduler-extra-env: scalars
    kube-proxy-extra-env etcd-extra-env cloud-controller-manager-extra-env: scalars

k3s agent:
  <<: [*agent, *k3s]
k3s server:
  <<: [*agent, *k3s, *server]
  https-listen-port supervisor-port apiserver-port apiserver-bind-address advertise-port cluster-init: scalar
  flannel-backend flannel-ipv6-masq flannel-external-ip multi-cluster-cidr kine-tls: scalar
  default-local-storage-path disable-network-policy disable-helm-controller: scalar
  no-deploy kube-controller-arg kube-cloud-controller-arg: scalars
rke2 agent:
  <<: [*agent, *rke2]
rke2 server:
  <<: [*agent, *rke2, *server]
  enable-servicelb prime: scalar
  cni ingress-controller: scalars

registries:
  mirrors: {"*": {endpoint: [scalar], rewrite: any}}
  configs:
    "*":
      auth: &auth {username password auth identity_token token: scalar}
      tls: {ca_file cert_file key_file: scalar, insecure_skip_verify: bool}
  auths: {"*": *auth}
