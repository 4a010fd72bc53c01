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
