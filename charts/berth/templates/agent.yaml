{{- define "berth.daemonSet" }}
apiVersion: apps/v1
kind: DaemonSet
{{ include "berth.metadata" . }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template: {{- include "berth.pod" . | nindent 4 }}
{{- end }}

{{- include "berth.each" (dict "root" . "ids" (list "agent") "template" "berth.daemonSet") }}
