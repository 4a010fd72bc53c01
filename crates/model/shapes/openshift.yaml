# OpenShift 3's files, by their kind.
shared:
  arguments: &arguments {"*": [text]}
  quota: &quota {perFSGroup: quantity}

NodeConfig:
  apiVersion kind nodeName nodeIP masterKubeConfig networkPluginName volumeDirectory iptablesSyncPeriod: text
  dnsDomain dnsIP dnsBindAddress dnsRecursiveResolvConf: text
  dnsNameservers: [text]
  allowDisabledDocker enableUnidling: bool
  servingInfo masterClientConnectionOverrides imageConfig podManifestConfig authConfig dockerConfig: any
  networkConfig: {networkPluginName: text, mtu: int}
  volumeConfig: {localQuota: *quota}
  kubeletArguments proxyArguments: *arguments
VolumeConfig:
  apiVersion kind: text
  localQuota: *quota
MasterConfig:
  apiVersion kind masterPublicURL controllers: text
  servingInfo authConfig aggregatorConfig corsAllowedOrigins apiLevels admissionConfig controllerConfig: any
  etcdStorageConfig etcdClientInfo etcdConfig kubeletClientInfo oauthConfig dnsConfig serviceAccountConfig: any
  masterClients imageConfig imagePolicyConfig policyConfig projectConfig routingConfig networkConfig: any
  volumeConfig jenkinsPipelineConfig auditConfig assetConfig pauseControllers controllerLeaseTTL: any
  disabledFeatures enableTemplateServiceBroker templateServiceBrokerConfig: any
  kubernetesMasterConfig:
    masterIP servicesSubnet servicesNodePortRange schedulerConfigFile podEvictionTimeout: text
    apiLevels disabledAPIGroupVersions masterEndpointReconcileTTL proxyClientInfo: any
    masterCount staticNodeNames admissionConfig: any
    apiServerArguments controllerArguments schedulerArguments: *arguments
