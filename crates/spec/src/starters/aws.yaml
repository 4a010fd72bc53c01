# `kubeplumb check cluster.yaml` judges this file, `kubeplumb plan` shows what it would do, and
# `kubeplumb apply` makes the machines, builds the cluster and proves each setting on the nodes.
apiVersion: kubeplumb/v1
kind: Cluster
name: demo
kubernetes: "1.36"

# Credentials come from where the AWS command line finds them.
provider:
  aws:
    region: us-east-1
    # subnets: [subnet-0123456789abcdef0] # existing ones; by default a VPC is made
    allowFrom: [203.0.113.0/24] # who may reach ssh and the API: put your own range here

# Every group gets these, the control plane too.
defaults:
  zones: [us-east-1a, us-east-1b, us-east-1c]
  machine:
    type: m6i.large
    image: ami-0123456789abcdef0 # put the region's Debian or Ubuntu image here

controlPlane:
  count: 3

nodeGroups:
  compute:
    count: 2
    # autoscale: {min: 0, max: 20} # with this, `count` is only the size that it starts at
    kubelet: # any KubeletConfiguration field
      maxPods: 150
