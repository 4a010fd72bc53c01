# `kubeplumb check cluster.yaml` judges this file, `kubeplumb plan` shows what it would do, and
# `kubeplumb apply` makes the machines, builds the cluster and proves each setting on the nodes.
apiVersion: kubeplumb/v1
kind: Cluster
name: demo
kubernetes: "1.36"

# Credentials come from clouds.yaml or the OS_* variables. Each name may also be an ID.
provider:
  openstack:
    externalNetwork: public
    # network: main # an existing one; by default one is made
    # subnet: main
    # volumeDriver: cinder
    allowFrom: [203.0.113.0/24] # who may reach ssh and the API: put your own range here

# Every group gets these, the control plane too.
defaults:
  machine: {type: m1.large, image: debian-13}

controlPlane:
  count: 1 # several need Octavia

nodeGroups:
  compute:
    count: 2
    # autoscale: {min: 0, max: 20} # with this, `count` is only the size that it starts at
    kubelet: # any KubeletConfiguration field
      maxPods: 150
