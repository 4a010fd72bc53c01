# `kubeplumb check cluster.yaml` judges this file, `kubeplumb plan` shows what it would do, and
# `kubeplumb apply` checks every host, builds the cluster and proves each setting on the nodes.
apiVersion: kubeplumb/v1
kind: Cluster
name: rack
kubernetes: "1.36"

# Your ssh configuration, agent and known hosts apply.
provider:
  ssh:
    user: admin # root, or a user whose sudo needs no password
    # configFile: ssh_config

# network:
#   plugin: none # flannel by default
# proxy:
#   https: http://proxy.example.com:3128
# images:
#   repository: registry.example.com/k8s

# Every group gets these, the control plane too. In a group, maps merge with them, lists
# replace them, and null removes a key.
defaults:
  kubelet: # any KubeletConfiguration field
    containerLogMaxFiles: 7

controlPlane:
  hosts: [cp1.example.com]
  # endpoint: api.example.com:6443 # a load balancer of yours; without one, each node runs its own

nodeGroups:
  compute:
    hosts:
      - node1.example.com
      - {address: "root@node2.example.com:2222", nodeIP: 192.0.2.12}
    kubelet:
      maxPods: 150
    # machine:
    #   dataVolume: /dev/vdb # an empty device, which is formatted for pods' volumes
    # emptyDirQuota:
    #   perFSGroup: 1Gi
