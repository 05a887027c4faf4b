{{- define "berth.agent" -}}
{{- $own := .Values.agent -}}
{{- $name := printf "%s-agent" .Release.Name -}}
args:
- agent
- --node=$(NODE_NAME)
- --daemonset={{ .Release.Namespace }}/{{ $name }}
- --cgroup-root=/host/cgroup
- --kubelet-cgroup-root={{ $own.kubeletCgroupRoot }}
- --metrics-listen={{ .Values.listenHost }}:8080
env:
- {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
{{- if $own.dbusDirectory }}
- {name: DBUS_SYSTEM_BUS_ADDRESS, value: "unix:path=/host/dbus/system_bus_socket"}
{{- end }}
mounts:
- {name: cgroup, path: /host/cgroup, writable: true, source: {hostPath: {path: {{ quote $own.cgroupRoot }}, type: Directory}}}
{{- with $own.dbusDirectory }}
# The folder, since a bus that restarts makes a new socket.
- {name: dbus, path: /host/dbus, source: {hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}}
{{- end }}
rules:
{{ include "berth.writesEvents" . }}
{{ include "berth.agent.reads" . }}
# To tell its removal from a restart.
- {apiGroups: [""], resources: [nodes], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [get], resourceNames: [{{ quote $name }}], namespaces: [{{ quote .Release.Namespace }}]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [watch], resourceNames: [{{ quote $name }}], namespaces: [{{ quote .Release.Namespace }}]}
{{- end }}
