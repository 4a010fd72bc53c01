# containerd's config.toml, for each config version. Keys of every release that reads that version are listed.
shared:
  daemon: &daemon
    version oom_score: int
    root state temp plugin_dir: text
    subreaper no_subreaper: bool
    disabled_plugins required_plugins imports: [text]
    grpc ttrpc debug metrics cgroup proxy_plugins timeouts stream_processors: any
  runtime: &runtime
    runtime_type runtime_path runtime_engine runtime_root base_runtime_spec cni_conf_dir snapshotter: text
    sandbox_mode sandboxer io_type: text
    pod_annotations container_annotations: [text]
    privileged_without_host_devices privileged_without_host_devices_all_devices_allowed: bool
    cgroup_writable disable_pause_image_pull: bool
    cni_max_conf_num: int
    options:
      SystemdCgroup NoPivotRoot NoNewKeyring: bool
      BinaryName Root ShimCgroup CriuPath CriuImagePath CriuWorkPath ConfigPath ConfigBody TypeUrl: text
      IoUid IoGid: int
      ...: any
  runtimes: &runtimes
    default_runtime_name: text
    runtimes: {"*": *runtime}
    ignore_blockio_not_enabled_errors ignore_rdt_not_enabled_errors: bool
  auth: &auth
    username password auth identitytoken: text
  unpacking: &unpacking
    snapshotter: text
    disable_snapshot_annotations discard_unpacked_layers: bool
  images: &images
    registry:
      config_path: text
      mirrors: {"*": {endpoint: [text]}}
      configs: {"*": {auth: *auth, tls: {insecure_skip_verify: bool, ca_file cert_file key_file: text}}}
      auths: {"*": *auth}
      headers: any
    image_decryption stats_collect_period: any
    max_concurrent_downloads: int
    image_pull_progress_timeout: text
    image_pull_with_sync_fs: bool
  pods: &pods
    cni:
      bin_dir conf_dir conf_template ip_pref: text
      bin_dirs: [text]
      max_conf_num: int
      setup_serially use_internal_loopback: bool
    enable_selinux disable_cgroup disable_apparmor restrict_oom_score_adj disable_proc_mount enable_cdi enable_criu: bool
    tolerate_missing_hugetlb_controller disable_hugetlb_controller device_ownership_from_security_context: bool
    ignore_image_defined_volumes netns_mounts_under_state_dir enable_unprivileged_ports enable_unprivileged_icmp: bool
    selinux_category_range max_container_log_line_size: int
    unset_seccomp_profile drain_exec_sync_io_timeout stats_retention_period: text
    cdi_spec_dirs ignore_deprecation_warnings: [text]
  server: &server
    disable_tcp_service enable_tls_streaming: bool
    stream_server_address stream_server_port stream_idle_timeout: text
    x509_key_pair_streaming: {tls_cert_file tls_key_file: text}
  cri: &cri
    <<: [*images, *pods, *server]
    sandbox_image: text
    systemd_cgroup: bool
    containerd:
      <<: [*runtimes, *unpacking]
      default_runtime untrusted_workload_runtime: *runtime
      no_pivot: bool

"1":
  <<: *daemon
  plugins: {cri: *cri, ...: any}
"2":
  <<: *daemon
  plugins: {io.containerd.grpc.v1.cri: *cri, ...: any}
"3":
  <<: *daemon
  plugins:
    io.containerd.grpc.v1.cri: *server
    io.containerd.cri.v1.runtime:
      <<: *pods
      containerd: *runtimes
      stats_collect_period: any
    io.containerd.cri.v1.images:
      <<: [*images, *unpacking]
      pinned_images runtime_platforms: any
      concurrent_layer_fetch_buffer: int
      use_local_image_pull: bool
    ...: any

hosts:
  <<: &host
    capabilities: [text]
    ca client header: any
    skip_verify override_path: bool
    dial_timeout: text
  server: text
  host: {"*": *host}
