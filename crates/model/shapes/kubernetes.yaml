# The files that components' flags name, by kind. Keys of every version are listed.
shared:
  header: &header {apiVersion kind: text}
  keys: &keys {keys: [{name secret: text}]}
  claim: &claim {claim prefix expression: text}
  plugins: &plugins {enabled disabled: [{name: text, weight: int}]}

Policy:
  <<: *header
  metadata: any
  omitStages: [text]
  omitManagedFields: bool
  rules:
    - level: text
      users userGroups verbs namespaces nonResourceURLs omitStages: [text]
      omitManagedFields: bool
      resources: [{group: text, resources resourceNames: [text]}]

AdmissionConfiguration:
  <<: *header
  plugins: [{name path: text, configuration: any}]

PodSecurityConfiguration:
  <<: *header
  defaults: {enforce enforce-version audit audit-version warn warn-version: text}
  exemptions: {usernames namespaces runtimeClasses: [text]}

Configuration:
  <<: *header
  limits: [{type: text, qps burst cacheSize: int}]

EncryptionConfiguration:
  <<: *header
  resources:
    - resources: [text]
      providers:
        - aescbc aesgcm secretbox: *keys
          identity: {}
          kms: {apiVersion name endpoint: text, cachesize: int, timeout: duration}

AuthenticationConfiguration:
  <<: *header
  anonymous: {enabled: bool, conditions: [{path: text}]}
  jwt:
    - issuer: {url discoveryURL certificateAuthority audienceMatchPolicy egressSelectorType: text, audiences: [text]}
      claimValidationRules: [{claim requiredValue expression message: text}]
      claimMappings:
        username groups: *claim
        uid: {claim expression: text}
        extra: [{key valueExpression: text}]
      userValidationRules: [{expression message: text}]

AuthorizationConfiguration:
  <<: *header
  authorizers:
    - type name: text
      webhook:
        authorizedTTL unauthorizedTTL timeout: duration
        cacheAuthorizedRequests cacheUnauthorizedRequests: bool
        subjectAccessReviewVersion matchConditionSubjectAccessReviewVersion failurePolicy: text
        connectionInfo: {type kubeConfigFile: text}
        matchConditions: [{expression: text}]

EgressSelectorConfiguration:
  <<: *header
  egressSelections:
    - name: text
      connection:
        proxyProtocol: text
        transport: {tcp: {url: text, tlsConfig: {caBundle clientKey clientCert: text}}, uds: {udsName: text}}

TracingConfiguration:
  <<: *header
  endpoint: text
  samplingRatePerMillion: int

CredentialProviderConfig:
  <<: *header
  providers:
    - name apiVersion: text
      matchImages args: [text]
      defaultCacheDuration: duration
      env: [{name value: text}]
      tokenAttributes:
        serviceAccountTokenAudience cacheType: text
        requireServiceAccount: bool
        requiredServiceAccountAnnotationKeys optionalServiceAccountAnnotationKeys: [text]

KubeSchedulerConfiguration:
  <<: *header
  parallelism percentageOfNodesToScore podInitialBackoffSeconds podMaxBackoffSeconds: int
  enableProfiling enableContentionProfiling delayCacheUntilActive: bool
  leaderElection:
    leaderElect: bool
    leaseDuration renewDeadline retryPeriod: duration
    resourceLock resourceName resourceNamespace: text
  clientConnection: {kubeconfig acceptContentTypes contentType: text, qps: float, burst: int}
  profiles:
    - schedulerName: text
      percentageOfNodesToScore: int
      pluginConfig: [{name: text, args: any}]
      plugins:
        preEnqueue queueSort preFilter filter postFilter preScore score reserve permit: *plugins
        preBind bind postBind multiPoint: *plugins
        ...: any
  extenders:
    - urlPrefix filterVerb preemptVerb prioritizeVerb bindVerb: text
      weight: int
      enableHTTPS nodeCacheCapable ignorable: bool
      httpTimeout: duration
      tlsConfig: any
      managedResources: [{name: text, ignoredByScheduler: bool}]

ImagePolicy:
  imagePolicy: {kubeConfigFile: scalar, allowTTL denyTTL retryBackoff: int, defaultAllow: bool}
  ...: any

PodNodeSelector:
  podNodeSelectorPluginConfig: {"*": scalar}
  ...: any

PodTolerationRestriction:
  <<: *header
  default whitelist: [{key operator value effect: text, tolerationSeconds: int}]

ResourceQuotaConfiguration:
  <<: *header
  limitedResources:
    - apiGroup resource: text
      matchContains: [text]
      matchScopes: [{scopeName operator: text, values: [text]}]

WebhookAdmissionConfiguration:
  <<: *header
  kubeConfigFile: text
  ...: any

# Durations are numbers of nanoseconds here, unlike in etcd's flags.
etcd:
  name data-dir wal-dir initial-cluster initial-cluster-state initial-cluster-token: scalar
  listen-peer-urls listen-client-urls listen-client-http-urls listen-metrics-urls: scalar
  initial-advertise-peer-urls advertise-client-urls discovery discovery-srv cors host-whitelist: scalar
  auto-compaction-mode auto-compaction-retention auth-token metrics feature-gates: scalar
  log-level log-format logger tls-min-version tls-max-version: scalar
  log-output: any
  cipher-suites log-outputs: [scalar]
  heartbeat-interval election-timeout snapshot-count max-snapshots max-wals quota-backend-bytes: int
  max-request-bytes max-txn-ops max-concurrent-streams backend-batch-limit backend-batch-interval: int
  grpc-keepalive-min-time grpc-keepalive-interval grpc-keepalive-timeout: int
  strict-reconfig-check enable-pprof enable-v2 enable-grpc-gateway force-new-cluster pre-vote: bool
  client-transport-security peer-transport-security:
    cert-file key-file trusted-ca-file client-cert-file client-key-file: scalar
    client-cert-auth auto-tls skip-client-san-verification: bool
    allowed-cn allowed-hostname ca-file: any
  ...: any
