apiVersion: kubeplumb/v1
kind: Cluster
name: My_Cluster
kubernetes: 1.33.4
provider:
  local: {egress: maybe}
network:
  podCIDR: 10.96.0.0/24
  serviceCIDR: 10.96.0.1/16
proxy:
  https: http://me:hunter2@proxy:3128
defaults:
  kubelet:
    maxPods: 0
    clusterDomain: example.org
    logging: {verbosity: 2}
  files:
    /etc/../root/key: {content: x}
    /var/lib/kubelet/config.yaml: {content: x}
    /etc/a: {content: x, mode: 420, restart: [kubelt, apiServer]}
    /etc/b: {from: missing.txt}
controlPlane:
  apiServer:
    flags:
      secure-port: 8443
      authorization-mode: AlwaysAllow
nodeGroups:
  compute:
    kubeletFlags:
      v: 4
      node-labels: a=b
    sysctls:
      vm.max_map_count: 262144
    taints:
      - dedicated=infra:Noschedule
    zones: [a]
