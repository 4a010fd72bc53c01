name: Shop_1
uuid: 11111111-0000-4000-8000-000000000002
cluster_template_id: 11111111-0000-4000-8000-000000000001
status: CREATE_COMPLETE
keypair: shop
master_count: 3
node_count: 5
docker_volume_size: 20
labels:
  kube_tag: v1.34.1-rancher1
  kubelet_options: --max-pods=80 --serialize-image-pulls --kube-reserved "cpu=200m,memory=1Gi" --allow-privileged=true
  kubeapi_options: --event-ttl=2h
  kubescheduler_options: --kube-api-burst 200
  admission_control_list: PodSecurityPolicy,AlwaysPullImages
  availability_zone: north-a
  service_cluster_ip_range: 172.28.0.0/16
  fixed_subnet_cidr: 192.168.8.0/24
  octavia_provider: ovn
  octavia_lb_algorithm: SOURCE_IP_PORT
  octavia_lb_healthcheck: "False"
  monitoring_enabled: "true"
  selinux_mode: permissive
