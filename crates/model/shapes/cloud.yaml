# Each provider's cloud configuration. For the INI files, "*" stands for a subsection's name.
shared:
  global: &global
    auth-url region username user-id password tenant-id tenant-name trust-id domain-id domain-name ca-file: text
    secret-name secret-namespace kubeconfig-path api-key: text
  balancer: &balancer
    lb-version lb-provider lb-method subnet-id floating-network-id node-security-group: text
    use-octavia create-monitor manage-security-groups: bool
    monitor-delay monitor-timeout: duration
    monitor-max-retries: int
  class: &class
    floating-network-id floating-subnet-id floating-subnet floating-subnet-tags network-id subnet-id: text
    member-subnet-id: text
  storage: &storage
    bs-version: text
    trust-device-path ignore-volume-az: bool
    node-volume-attach-limit: int
  rest: &rest
    Route: {router-id: text}
    Metadata: {search-order: text, request-timeout: duration}
  vcenter: &vcenter
    user password server port datacenters ca-file thumbprint secret-name secret-namespace ip-family: text
    insecure-flag: bool
    soap-roundtrip-count: int
  vcenterYaml: &vcenterYaml
    user password server caFile thumbprint secretName secretNamespace: scalar
    insecureFlag: bool
    port soapRoundtripCount: int
    datacenters ipFamily: [scalar]

openstack in-tree:
  <<: *rest
  Global: *global
  LoadBalancer: *balancer
  BlockStorage: *storage
openstack:
  <<: *rest
  Global:
    <<: *global
    token user-domain-id user-domain-name tenant-domain-id tenant-domain-name trustee-id trustee-password: text
    application-credential-id application-credential-name application-credential-secret os-endpoint-type: text
    cafilecontents cert-file key-file tls-insecure clouds-file cloud: text
    use-clouds: bool
  LoadBalancer:
    <<: [*balancer, *class]
    enabled internal-lb enable-ingress-hostname provider-requires-serial-api-calls cascade-delete: bool
    flavor-id node-selector availability-zone default-tls-container-ref ingress-hostname-suffix container-store: text
    monitor-max-retries-down max-shared-lb: int
  LoadBalancerClass: {"*": *class}
  BlockStorage:
    <<: *storage
    rescan-on-resize ignore-volume-microversion: bool
  Networking:
    ipv6-support-disabled: bool
    public-network-name internal-network-name: [text]
    address-sort-order: text
  KeyManager: {key-id: text}

gce:
  Global:
    project-id network-project-id network-name subnetwork-name local-zone node-instance-prefix stack-type: text
    secondary-range-name token-url token-body api-endpoint container-api-endpoint: text
    firewall-rules-management external-instance-groups-prefix: text
    multizone regional: bool
    node-tags alpha-features: [text]

aws:
  Global:
    Region Zone VPC SubnetID RouteTableID RoleARN SourceARN KubernetesClusterID KubernetesClusterTag: text
    ElbSecurityGroup SupportedTopologyInstanceTypePattern NLBSecurityGroupMode: text
    ClusterServiceLoadBalancerHealthProbeMode ClusterServiceSharedLoadBalancerHealthProbePath: text
    ClusterServiceSharedLoadBalancerHealthProbePort: int
    DisableSecurityGroupIngress DisableStrictZoneCheck: bool
    NodeIPFamilies: [text]
  ServiceOverride: {"*": {Service Region URL SigningRegion SigningMethod SigningName: text}}

vsphere:
  Global:
    <<: *vcenter
    datacenter datastore working-dir vm-uuid vm-name secrets-directory api-binding cluster-id: text
    cluster-distribution service-account: text
    secret-not-managed api-disable: bool
  VirtualCenter: {"*": *vcenter}
  Workspace: {server datacenter folder default-datastore resourcepool-path: text}
  Disk: {scsicontrollertype: text}
  Network: {public-network: text}
  Labels: {zone region topology-categories: text}
  Nodes LoadBalancer LoadBalancerClass NSXT Route: any
vsphere yaml:
  global:
    <<: *vcenterYaml
    secretsDirectory apiBinding: scalar
    apiDisable: bool
  vcenter: {"*": *vcenterYaml}
  labels: {zone region: scalar}
  nodes loadBalancer loadBalancerClass nsxt route: any

azure:
  cloud tenantId subscriptionId aadClientId aadClientSecret aadClientCertPath aadClientCertPassword: scalar
  userAssignedIdentityID aadFederatedTokenFile identitySystem resourceManagerEndpoint userAgent: scalar
  networkResourceTenantID networkResourceSubscriptionID cloudConfigType resourceGroup location: scalar
  extendedLocationName extendedLocationType vnetName vnetResourceGroup subnetName securityGroupName: scalar
  securityGroupResourceGroup routeTableName routeTableResourceGroup vmType primaryScaleSetName: scalar
  primaryAvailabilitySetName loadBalancerSku loadBalancerName loadBalancerResourceGroup tags systemTags: scalar
  preConfiguredBackendPoolLoadBalancerTypes loadBalancerBackendPoolConfigurationType cloudProviderBackoffMode: scalar
  useManagedIdentityExtension useFederatedWorkloadIdentityExtension useInstanceMetadata cloudProviderBackoff: bool
  cloudProviderRateLimit excludeMasterFromStandardLB disableOutboundSNAT disableAvailabilitySetNodes: bool
  enableVmssFlexNodes enableMultipleStandardLoadBalancers disableAzureStackCloud disableAPICallCache: bool
  cloudProviderBackoffRetries cloudProviderBackoffDuration maximumLoadBalancerRuleCount putVMSSVMBatchSize: int
  cloudProviderRateLimitBucket cloudProviderRateLimitBucketWrite: int
  vmCacheTTLInSeconds vmssCacheTTLInSeconds nsgCacheTTLInSeconds plsCacheTTLInSeconds: int
  cloudProviderBackoffExponent cloudProviderBackoffJitter cloudProviderRateLimitQPS: float
  cloudProviderRateLimitQPSWrite: float
  tagsMap: any
  ...: any
