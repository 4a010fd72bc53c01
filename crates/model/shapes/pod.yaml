# The parts of a Pod that people edit by hand in a static pod's manifest.
shared:
  container: &container
    name image imagePullPolicy workingDir terminationMessagePath terminationMessagePolicy restartPolicy: text
    command args: [text]
    env: [{name value: text, valueFrom: any}]
    volumeMounts:
      - name mountPath subPath subPathExpr mountPropagation recursiveReadOnly: text
        readOnly: bool
        ...: any
    stdin stdinOnce tty: bool
    envFrom ports resources resizePolicy restartPolicyRules volumeDevices lifecycle securityContext: any
    livenessProbe readinessProbe startupProbe: any
    ...: any

pod:
  apiVersion kind: text
  metadata status: any
  spec:
    containers initContainers: [*container]
    volumes:
      - name: text
        hostPath: {path type: text}
        emptyDir configMap secret projected downwardAPI persistentVolumeClaim nfs csi image: any
        ...: any
    hostNetwork hostPID hostIPC hostUsers shareProcessNamespace enableServiceLinks automountServiceAccountToken: bool
    priorityClassName dnsPolicy restartPolicy hostname subdomain nodeName schedulerName runtimeClassName: text
    serviceAccountName serviceAccount preemptionPolicy: text
    priority terminationGracePeriodSeconds activeDeadlineSeconds: int
    affinity dnsConfig hostAliases imagePullSecrets nodeSelector os overhead resources securityContext tolerations: any
    ...: any
