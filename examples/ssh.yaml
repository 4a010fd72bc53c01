apiVersion: kubeplumb/v1
kind: Cluster
name: rack
kubernetes: "1.36"
provider:
  ssh:                      # ~/.ssh/config, the agent and known_hosts apply
    user: admin

controlPlane:
  endpoint: api.example.com:6443
  hosts: [cp1.example.com, cp2.example.com, cp3.example.com]
  apiServer:
    flags:
      audit-policy-file: /etc/kubernetes/audit-policy.yaml
      audit-log-path: /var/log/kubernetes/audit.log
  files:
    /etc/kubernetes/audit-policy.yaml:
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules:
          - level: Metadata
nodeGroups:
  compute:
    hosts: [node1.example.com, "root@node2.example.com:2222"]
    containerd:
      mirrors:
        registry.example.com: ["https://mirror.example.com"]
    machine:
      dataVolume: /dev/vdb  # must be empty; it is formatted
    emptyDirQuota: {perFSGroup: 1Gi}
rollout:
  maxUnavailable: 25%
  # soak: 2m  # for which each group's first changed node must stay well
