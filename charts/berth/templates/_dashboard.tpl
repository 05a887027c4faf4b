{{/* Lays the panels of files/panels.yaml out as a Grafana dashboard, three to a row. */}}
{{- define "berth.dashboard" -}}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" -}}
{{- $panels := list -}}
{{- range $index, $panel := .Files.Get "files/panels.yaml" | fromYamlArray -}}
{{- $panels = append $panels (dict
  "id" (add1 $index) "type" "timeseries" "title" .title "datasource" $source
  "gridPos" (dict "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)) "w" 8 "h" 8)
  "fieldConfig" (dict "defaults" (dict "unit" (.unit | default "short") "min" 0))
  "targets" (list (dict "refId" "A" "expr" .query "legendFormat" (.legend | default .title)))) -}}
{{- end -}}
{{- dict
  "uid" "berth" "title" "Berth" "schemaVersion" 39 "refresh" "30s" "time" (dict "from" "now-3h" "to" "now")
  "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus")))
  "panels" $panels | toJson -}}
{{- end }}
