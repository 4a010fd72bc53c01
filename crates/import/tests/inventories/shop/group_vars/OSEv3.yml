web_pods: 60
openshift_node_groups:
  - name: masters
    labels: [node-role.kubernetes.io/master=true]
  - name: web
    labels:
      - tier=web,version=1.10
    colour: blue
    edits:
      - {key: kubeletArguments.max-pods, value: ["{{ web_pods * 2 }}"]}
      - {key: kubeletArguments.kube-reserved, value: ["cpu=100m,memory=128M"]}
      - {key: kubeletArguments.kube-reserved, action: append, value: ephemeral-storage=1Gi}
      - {key: kubeletArguments.system-reserved, value: ["cpu={{ ansible_processor_vcpus * 50 }}m", memory=1Gi]}
      - {key: kubeletArguments.image-gc-high-threshold, value: "['70']"}
      - {key: kubeletArguments.image-gc-low-threshold, value: ["40"]}
      - {key: "kubeletArguments.image-gc-low-threshold[0]", value: "50"}
      - {key: kubeletArguments.register-with-taints, value: ["tier=web:NoSchedule"]}
      - {key: kubeletArguments.experimental-allowed-unsafe-sysctls, value: ["net.core.somaxconn,kernel.msg*"]}
      - {key: kubeletArguments.maximum-dead-containers, value: ["20"]}
      - {key: kubeletArguments.cadvisor-port, value: ["0"]}
      - {key: kubeletArguments.cgroup-driver, value: [cgroupfs]}
      - {key: pods-per-core, value: ["10"]}
      - {key: networkConfig.mtu, value: 1400}
  - name: batch
    edits:
      - {key: kubeletArguments.eviction-hard, value: ["memory.available<500Mi"]}
