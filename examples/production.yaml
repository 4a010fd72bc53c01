# Three control-plane hosts with no load balancer, a private registry, Pod Security, an audit log and two add-ons.
# By default Secrets are encrypted, NetworkPolicy is enforced, and the API server verifies each kubelet.
apiVersion: kubeplumb/v1
kind: Cluster
name: production
kubernetes: "1.36"
provider:
  ssh: {user: admin}

images:
  repository: registry.example.com/kubernetes

defaults:
  containerd:
    registries:
      registry.example.com:
        # ca: registry-ca.crt # if no public authority has signed its certificate
        username: puller
        password: {env: REGISTRY_PASSWORD}

controlPlane:
  hosts: [cp1.example.com, cp2.example.com, cp3.example.com]
  virtualIP: 192.0.2.100 # a free address of their network, for clients outside the cluster
  certSANs: [api.example.com]
  apiServer:
    flags:
      admission-control-config-file: /etc/kubernetes/admission.yaml
      audit-policy-file: /etc/kubernetes/audit-policy.yaml
      audit-log-path: /var/log/kubernetes/audit.log
      audit-log-maxsize: 100
      audit-log-maxbackup: 10
  files:
    /etc/kubernetes/admission.yaml:
      content: |
        apiVersion: apiserver.config.k8s.io/v1
        kind: AdmissionConfiguration
        plugins:
          - name: PodSecurity
            configuration:
              apiVersion: pod-security.admission.config.k8s.io/v1
              kind: PodSecurityConfiguration
              defaults: {enforce: baseline, warn: restricted}
              exemptions: {namespaces: [kube-system]}
    /etc/kubernetes/audit-policy.yaml:
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        omitStages: [RequestReceived]
        rules:
          - {level: None, verbs: [get, list, watch], userGroups: ["system:nodes"]}
          - {level: Metadata}

nodeGroups:
  compute:
    hosts: [node1.example.com, node2.example.com, node3.example.com]

addons:
  metrics-server:
    chart: https://kubernetes-sigs.github.io/metrics-server/metrics-server
    version: 3.13.0
    namespace: kube-system
    values:
      replicas: 2
      image: {repository: registry.example.com/kubernetes/metrics-server}
  local-storage:
    manifests: [addons/local-storage.yaml]
