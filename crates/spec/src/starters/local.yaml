# `kubeplumb check cluster.yaml` judges this file, `kubeplumb plan` shows what it would do, and
# `kubeplumb apply` builds the cluster and proves each setting on the running nodes.
apiVersion: kubeplumb/v1
kind: Cluster
name: demo
kubernetes: "1.34"

# Nodes are systemd containers on this machine.
provider:
  local:
    egress: false # true gives them a route out, to pull images

# images:
#   archives: [app.tar] # loaded on every node

# Every group gets these, the control plane too. In a group, maps merge with them, lists
# replace them, and null removes a key.
defaults:
  kubelet: # any KubeletConfiguration field
    containerLogMaxFiles: 7

controlPlane:
  count: 1
  # apiServer: # also controllerManager, scheduler and etcd
  #   flags:
  #     event-ttl: 2h

nodeGroups:
  compute:
    count: 2
    labels:
      tier: compute
    kubelet:
      maxPods: 150
      # evictionHard: # the other thresholds keep their defaults
      #   memory.available: 200Mi
    # taints: ["dedicated=compute:NoSchedule"]
    # sysctls:
    #   net.core.somaxconn: 8192
    # files:
    #   /etc/motd:
    #     content: "compute node\n"
