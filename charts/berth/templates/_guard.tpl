{{- define "berth.guard" -}}
{{- $guard := .Values.guard -}}
{{- if and $guard.rescue (eq $guard.mode "audit") -}}
{{- fail "guard.rescue evicts pods, and guard.mode=audit only reports. Choose one." -}}
{{- end -}}
lease: berth-guard
args:
{{ include "berth.runArgs" (dict "root" . "id" "guard") }}
- --guard-mode={{ $guard.mode }}
{{- if $guard.rescue }}
- --rescue
{{- end }}
serves:
  kind: ValidatingWebhookConfiguration
  path: /validate-binding
  resources: [pods/binding, bindings]
  fields: {sideEffects: NoneOnDryRun}
rules:
{{ include "berth.guard.reads" . }}
{{ include "berth.writesEvents" . }}
# For a pod that its cache does not show yet.
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, pods], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
# In audit mode too, to clear the taints that an enforcing guard left.
- {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
{{- if $guard.rescue }}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- end }}
{{- end }}
