{{/* After the deletion, when no controller has the rights to taint again. */}}
{{- define "berth.cleanup" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
extraArgs: []
{{ include "berth.managementMount" . }}
args:
- cleanup
{{ include "berth.machineArgs" . }}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
{{- if not .Values.autoscaler.managementKubeconfigSecret }}
# Not a Role in each namespace: one that has been deleted since would fail the hook.
- {apiGroups: [cluster.x-k8s.io, machine.openshift.io], resources: [machines], verbs: [list]}
{{- end }}
{{- end }}
