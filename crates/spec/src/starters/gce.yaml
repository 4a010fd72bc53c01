# `kubeplumb check cluster.yaml` judges this file, `kubeplumb plan` shows what it would do, and
# `kubeplumb apply` makes the machines, builds the cluster and proves each setting on the nodes.
apiVersion: kubeplumb/v1
kind: Cluster
name: demo
kubernetes: "1.36"

# Credentials are the Application Default Credentials.
provider:
  gce:
    project: example-project
    # network: default # an existing one; by default one is made
    allowFrom: [203.0.113.0/24] # who may reach ssh and the API: put your own range here

# Every group gets these, the control plane too.
defaults:
  zones: [us-central1-a, us-central1-b, us-central1-c]
  machine: {type: e2-standard-2, image: projects/debian-cloud/global/images/family/debian-13}

controlPlane:
  count: 3

nodeGroups:
  compute:
    count: 2
    # autoscale: {min: 0, max: 20} # with this, `count` is only the size that it starts at
    kubelet: # any KubeletConfiguration field
      maxPods: 150
