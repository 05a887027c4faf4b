{{- /* A long-lived CA, so that renewing a webhook's certificate does not change its caBundle. */}}
{{- $certManager := .Values.webhooks.certManager }}
{{- if and $certManager.enabled (not $certManager.issuerRef) (or .Values.guard.enabled .Values.limits.enabled) }}
{{- $name := print .Release.Name "-authority" }}
{{- $authority := dict "root" . "id" "authority" "name" $name }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "berth.metadataWith" (list $authority (dict "name" (print .Release.Name "-self-signed"))) }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "berth.metadata" $authority }}
spec:
  isCA: true
  commonName: {{ $name }}
  secretName: {{ $name }}
  duration: 87600h
  issuerRef: {name: {{ .Release.Name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "berth.metadata" $authority }}
spec: {ca: {secretName: {{ $name }}}}
{{- end }}
