# kubeadm's own documents, by version and kind.
shared:
  map: &map {"*": text}
  list: &list [{name value: text}]
  image: &image {imageRepository imageTag: text}
  endpoint: &endpoint {advertiseAddress: text, bindPort: int}
  volumes: &volumes [{name hostPath mountPath pathType: text, readOnly: bool}]
  node: &node
    name criSocket imagePullPolicy: text
    taints: [{key value effect timeAdded: text}]
    ignorePreflightErrors: [text]
  run: &run
    apiVersion kind: text
    skipPhases: [text]
    patches: {directory: text}
  run3: &run3
    <<: *run
    nodeRegistration: {<<: *node, kubeletExtraArgs: *map}
  run4: &run4
    <<: *run
    nodeRegistration: {<<: *node, kubeletExtraArgs: *list, imagePullSerial: bool}
    dryRun: bool
    timeouts:
      controlPlaneComponentHealthCheck kubeletHealthCheck kubernetesAPICall etcdAPICall: duration
      tlsBootstrap discovery upgradeManifests: duration
  init: &init
    bootstrapTokens: [{token description expires: text, ttl: duration, usages groups: [text]}]
    localAPIEndpoint: *endpoint
    certificateKey: text
  join: &join
    caCertPath: text
    controlPlane: {localAPIEndpoint: *endpoint, certificateKey: text}
  discovery: &discovery
    bootstrapToken: {token apiServerEndpoint: text, caCertHashes: [text], unsafeSkipCAVerification: bool}
    file: {kubeConfigPath: text}
    tlsBootstrapToken: text
  cluster: &cluster
    apiVersion kind kubernetesVersion controlPlaneEndpoint certificatesDir imageRepository clusterName: text
    networking: {serviceSubnet podSubnet dnsDomain: text}
    featureGates: {"*": bool}
  local: &local {<<: *image, dataDir: text, serverCertSANs peerCertSANs: [text]}
  external: &external {endpoints: [text], caFile certFile keyFile: text}
  component3: &component3 {extraArgs: *map, extraVolumes: *volumes}
  component4: &component4 {extraArgs: *list, extraVolumes: *volumes, extraEnvs: [any]}

v1beta3/InitConfiguration:
  <<: [*run3, *init]
v1beta4/InitConfiguration:
  <<: [*run4, *init]

v1beta3/JoinConfiguration:
  <<: [*run3, *join]
  discovery: {<<: *discovery, timeout: duration}
v1beta4/JoinConfiguration:
  <<: [*run4, *join]
  discovery: *discovery

v1beta3/ClusterConfiguration:
  <<: *cluster
  apiServer: {<<: *component3, certSANs: [text], timeoutForControlPlane: duration}
  controllerManager scheduler: *component3
  etcd: {local: {<<: *local, extraArgs: *map}, external: *external}
  dns: *image
v1beta4/ClusterConfiguration:
  <<: *cluster
  apiServer: {<<: *component4, certSANs: [text]}
  controllerManager scheduler: *component4
  etcd: {local: {<<: *local, extraArgs: *list, extraEnvs: [any]}, external: {<<: *external, httpEndpoints: [text]}}
  dns: {<<: *image, disabled: bool}
  proxy: {disabled: bool}
  encryptionAlgorithm: text
  certificateValidityPeriod caCertificateValidityPeriod: duration
