{{- define "berth.webhook" }}
{{- $namespace := .root.Release.Namespace }}
{{- $settings := .root.Values.webhooks }}
{{- $host := printf "%s.%s.svc" .name $namespace }}
{{- $secret := include "berth.tlsSecret" . }}
{{- $annotations := dict }}
{{- $tls := dict }}
---
{{- if $settings.certManager.enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $namespace .name) }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "berth.metadata" . }}
spec:
  secretName: {{ $secret }}
  dnsNames: [{{ $host }}]
  issuerRef: {{ $settings.certManager.issuerRef | default (dict "name" (print .root.Release.Name "-authority")) | toJson }}
{{- else }}
{{- /* An upgrade keeps the certificate: pods would see a new one later than the API server sees its CA. */}}
{{- $tls = (lookup "v1" "Secret" $namespace $secret).data }}
{{- if not $tls }}
{{- $authority := genCA (print .name "-authority") 3650 }}
{{- $signed := genSignedCert .name nil (list $host) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $signed.Cert) "tls.key" (b64enc $signed.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "berth.metadataWith" (list . (dict "name" $secret)) }}
type: kubernetes.io/tls
data: {{- toYaml $tls | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "berth.metadata" . }}
spec:
  {{- /* No session affinity: a standby guard closes the connection, so that the retry can reach the leader. */}}
  selector: {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .serves.kind }}
{{ include "berth.metadataWith" (list . (dict "namespace" "" "annotations" $annotations)) }}
webhooks:
  - name: {{ .id }}.berth.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $namespace }}, name: {{ .name }}, port: 443, path: {{ .serves.path }}}
      {{- with get $tls "ca.crt" }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: {{ toJson .serves.resources }}}
    failurePolicy: {{ .webhook.failurePolicy }}
    timeoutSeconds: {{ .webhook.timeoutSeconds }}
    {{- toYaml .serves.fields | nindent 4 }}
    {{- /* A Binding lacks its pod's labels, so Berth's own pods can be told only by their namespace. */}}
    {{- /* No namespaceSelector: AKS rewrites that field, and Helm 4's server-side apply then conflicts with it. */}}
    matchConditions:
      - name: not-excluded
        {{- $excluded := concat (list $namespace "kube-system") $settings.excludedNamespaces | uniq }}
        expression: {{ printf "!(request.namespace in %s)" (toJson $excluded) | quote }}
      - name: not-openshift
        expression: "!request.namespace.startsWith('openshift-')"
      {{- with .serves.conditions }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}

{{- include "berth.each" (dict "root" . "ids" (list "guard" "limits") "template" "berth.webhook") }}
