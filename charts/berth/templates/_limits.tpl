{{- define "berth.limits" -}}
args:
{{ include "berth.runArgs" (dict "root" . "id" "limits") }}
- --limits-mode={{ .Values.limits.mode }}
serves:
  kind: MutatingWebhookConfiguration
  path: /mutate-pod
  resources: [pods]
  conditions:
  - name: opted-in
    expression: has(object.metadata.annotations) && 'berth.dev/share-burstable-limits' in object.metadata.annotations
  fields:
    sideEffects: None
    reinvocationPolicy: IfNeeded  # so that a sidecar which a later webhook injects is counted
rules:
{{ include "berth.limits.reads" . }}
{{- if eq .Values.limits.mode "auto" }}
# Only as a dry run, to see whether the API server keeps spec.resources.
- {apiGroups: [""], resources: [podtemplates], verbs: [create], namespaces: [{{ quote .Release.Namespace }}]}
{{- end }}
{{- end }}
