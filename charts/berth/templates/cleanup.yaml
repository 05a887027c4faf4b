{{- define "berth.job" }}
apiVersion: batch/v1
kind: Job
{{ include "berth.metadataWith" (list . (dict "annotations" (merge (dict "helm.sh/hook-weight" "1") .annotations))) }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240  # within Helm's own timeout
  template:
    {{- include "berth.pod" . | nindent 4 }}
      restartPolicy: Never
{{- end }}

{{- include "berth.each" (dict "root" . "ids" (list "cleanup") "template" "berth.job") }}
