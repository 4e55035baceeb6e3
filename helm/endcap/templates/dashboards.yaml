{{- /*
Expands each file of dashboards/ into Grafana's JSON. A file has a `title`, `rows`, and perhaps where time starts `from`.
A row has a `title` and `panels`.
A panel has a `title` and `queries` by legend, and may have a `type`, a `unit`, an `about` and a `redFrom`.
Instead of panels, a row can name a histogram whose `percentiles` it shows, and the label to split them `by`.
In a query, $here selects this release, $shop the chosen tenants as well, and $rate is the window of a rate.
*/}}
{{- define "endcap.percentiles" -}}
panels:
{{- range $name, $quantile := dict "p50" 0.5 "p95" 0.95 "p99" 0.99 }}
  - title: {{ $name }}
    unit: s
    queries:
      {{ printf "'{{%s}}'" $.by }}: histogram_quantile({{ $quantile }}, sum by (le, {{ $.by }}) (rate({{ $.percentiles }}[$rate])))
{{- end }}
{{- end }}

{{- define "endcap.panel" -}}
title: {{ quote .title }}
description: {{ .about | default "" | quote }}
type: {{ .type | default "timeseries" }}
datasource: {type: prometheus, uid: $datasource}
fieldConfig:
  overrides: []
  defaults:
    unit: {{ .unit | default "short" }}
    thresholds:
      mode: absolute
      steps: [{color: green, value: null}{{ with .redFrom }}, {color: red, value: {{ . }}}{{ end }}]
targets:
  {{- range $index, $legend := keys .queries | sortAlpha }}
  - {refId: Q{{ $index }}, legendFormat: {{ quote $legend }}, expr: {{ get $.queries $legend | quote }}}
  {{- end }}
{{- end }}

{{/* Takes (list $ FILE). */}}
{{- define "endcap.dashboard" -}}
{{- $ := first . }}{{ $job := include "endcap.job" $ -}}
{{- $source := $.Files.Get (last .) | replace "$shop" `$here, tenant=~"$tenant"` | replace "$here" (printf "job=%q" $job) | fromYaml -}}
{{- $panels := list }}{{ $top := 0 -}}
{{- range $row := $source.rows -}}
  {{- $panels = append $panels (dict "type" "row" "title" $row.title "gridPos" (dict "x" 0 "y" $top "w" 24 "h" 1)) -}}
  {{- $cells := $row.panels | default (include "endcap.percentiles" $row | fromYaml).panels -}}
  {{- $width := div 24 (len $cells) }}{{ $height := ternary 4 8 (eq ((first $cells).type | default "") "stat") -}}
  {{- range $column, $cell := $cells -}}
    {{- $place := dict "x" (mul $column $width) "y" (add1 $top) "w" $width "h" $height -}}
    {{- $panel := include "endcap.panel" $cell | replace "$rate" "$__rate_interval" | fromYaml -}}
    {{- $panels = append $panels (set $panel "gridPos" $place) -}}
  {{- end -}}
  {{- $top = add $top 1 $height -}}
{{- end -}}
{{- range $index, $panel := $panels }}{{ $_ := set $panel "id" (add1 $index) }}{{ end -}}
uid: endcap-{{ print $job (last .) | sha256sum | trunc 12 }}
title: "Endcap: {{ $source.title }} ({{ $job }})"
tags: [endcap]
schemaVersion: 39
graphTooltip: 1
refresh: 30s
time: {from: {{ $source.from | default "now-6h" }}, to: now}
links: [{type: dashboards, title: Endcap, tags: [endcap], asDropdown: true, includeVars: true}]
templating:
  list:
    - {name: datasource, label: Prometheus, type: datasource, query: prometheus}
    - name: tenant
      label: Tenant
      type: query
      datasource: {type: prometheus, uid: $datasource}
      query: label_values(endcap_tenant_ready{job={{ quote $job }}}, tenant)
      refresh: 2
      multi: true
      includeAll: true
      allValue: .*
      current: {text: All, value: $__all}
panels: {{ toJson $panels }}
{{- end }}

{{- if .Values.monitoring.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "endcap.metadata" (list $ "dashboards") | nindent 2 }}
    {{- range $label, $value := .Values.monitoring.dashboards.labels }}
    {{ $label }}: {{ quote $value }}
    {{- end }}
data:
  {{- range $file, $_ := .Files.Glob "dashboards/*.yaml" }}
  {{- /* The sidecar puts every release's files in one folder. */}}
  {{ include "endcap.job" $ | replace "/" "." }}.{{ base $file | trimSuffix ".yaml" }}.json: |
    {{- include "endcap.dashboard" (list $ $file) | fromYaml | toJson | nindent 4 }}
  {{- end }}
{{- end }}
