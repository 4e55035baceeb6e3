{{- /* A NetworkPolicy peer: this release's pods of some components. Takes (list $ COMPONENTS). */}}
{{- define "endcap.peer" -}}
podSelector:
  matchLabels: {app.kubernetes.io/name: endcap, app.kubernetes.io/instance: {{ quote (first .).Release.Name }}}
  matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: {{ toJson (last .) }}}]
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $components := include "endcap.components" . | fromYaml }}
{{- $ports := dict "redis" (list 6379) "store" (list 8333) "spark-driver" (list 7078 7079) "spark-executor" (list 7079) }}
{{- range list "redis" "store" }}
  {{- if (get $.Values .).bundled.enabled }}{{ $_ := set $components . (dict "uses" list "calls" list) }}{{ end }}
{{- end }}

{{- range $name, $component := $components }}
{{- $callers := list }}
{{- range $other, $row := $components }}
  {{- if has $name (concat $row.calls $row.uses) }}{{ $callers = append $callers $other }}{{ end }}
{{- end }}
{{- $outsiders := get $policy ($component.openTo | default "") | default list }}
{{- if and $component.port (ne $name "shard") }}{{ $outsiders = concat $outsiders $policy.operators }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "endcap.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if $callers }}
  ingress:
    - from: {{ prepend $outsiders (include "endcap.peer" (list $ $callers) | fromYaml) | toJson }}
      ports:
        {{- range get $ports $name | default (list $component.port) }}
        - port: {{ . }}
        {{- end }}
    {{- if and $component.port $policy.monitoring }}
    - from: {{ toJson $policy.monitoring }}
      ports: [{port: 9464}]
    {{- end }}
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- with concat $component.calls (without $component.uses "api") }}
    - to: [{{ include "endcap.peer" (list $ .) | fromYaml | toJson }}]
    {{- end }}
    {{- if and $component.uses $policy.egress }}
    {{- toYaml $policy.egress | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
