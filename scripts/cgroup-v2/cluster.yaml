apiVersion: kubeplumb/v1
kind: Cluster
name: guest
kubernetes: "1.34"
provider: {local: {}}
rollout: {timeout: 15m}

controlPlane:
  # The guest's system calls are too slow for these to keep a lease.
  controllerManager: {flags: {leader-elect: false}}
  scheduler: {flags: {leader-elect: false}}

nodeGroups:
  worker:
    count: 1
    kubelet: {maxPods: 50}
    sysctls: {net.core.somaxconn: 8192}
