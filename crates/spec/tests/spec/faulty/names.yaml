apiVersion: kubeplumb/v2
Kind: Cluster
name: demo
kubernetes: 1.34
kubelet: {}
controlPlane:
  apiServer:
    event-ttl: 2h
    flags:
      --audit-log-maxage: 3
      event-tll: 2
      cloud-provider: external
      feature-gates: AllAlfa=true
  scheduler:
    flags: [--v=2]
nodeGroups:
  compute:
    count: two
    maxPods: 10
    lables:
      tier:
    kubelet:
      MaxPods: "50"
      podsPerCore: 1
      podsPerCore: 2
      evictionHard.memory.available: 1Gi
      evictionSoft:
        memory.availble: 200MB
      cpuManagerPolicy: Static
      featureGates:
        SidecarContainers: false
    kubeletFlags:
      v: [1, 2]
