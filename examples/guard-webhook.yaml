# Sends every binding to a guard on this machine. In a cluster, name its Service instead of a URL.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: berth-guard}
webhooks:
  - name: guard.berth.dev
    admissionReviewVersions: [v1]
    clientConfig:
      url: https://127.0.0.1:9443/validate-binding
      caBundle: CA_BUNDLE
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 2
