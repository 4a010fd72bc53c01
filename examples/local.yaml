# Three nodes on this machine, and a group that is ready for its first node.
apiVersion: kubeplumb/v1
kind: Cluster
name: demo
kubernetes: "1.34"
provider:
  local: {}

defaults:
  kubelet:
    containerLogMaxFiles: 7

controlPlane:
  count: 1
  apiServer:
    flags:
      event-ttl: 2h
  controllerManager:
    flags:
      terminated-pod-gc-threshold: 500

nodeGroups:
  compute:
    count: 2
    labels:
      tier: compute
    kubelet:
      maxPods: 150
      imageMinimumGCAge: 90m
      serializeImagePulls: false
      evictionHard:
        memory.available: 200Mi
    sysctls:
      net.core.somaxconn: 8192
    files:
      /etc/motd:
        content: "compute node\n"
  infra:
    count: 0
    labels:
      node-role.kubernetes.io/infra: "true"
    taints:
      - dedicated=infra:NoSchedule
    kubelet:
      maxPods: 40
