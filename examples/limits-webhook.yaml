# Sends new pods that opt in to a limits controller on this machine. In a cluster, name its Service instead of a URL.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: berth-limits}
webhooks:
  - name: limits.berth.dev
    admissionReviewVersions: [v1]
    clientConfig:
      url: https://127.0.0.1:9443/mutate-pod
      caBundle: CA_BUNDLE
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    matchConditions:
      - name: opted-in
        expression: has(object.metadata.annotations) && 'berth.dev/share-burstable-limits' in object.metadata.annotations
    reinvocationPolicy: IfNeeded  # so that a sidecar which a later webhook injects is counted
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
