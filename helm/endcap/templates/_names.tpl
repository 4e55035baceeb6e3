{{- define "endcap.name" -}}
{{- $name := ternary .Release.Name (printf "%s-endcap" .Release.Name) (contains "endcap" .Release.Name) -}}
{{- if gt (len $name) 36 }}{{ fail "the release's name is too long: use at most 29 characters" }}{{ end -}}
{{- $name -}}
{{- end }}

{{/* The `job` label of this release's metrics. */}}
{{- define "endcap.job" -}}
{{ .Release.Namespace }}/{{ include "endcap.name" . }}
{{- end }}

{{/* The three below take (list $ COMPONENT). */}}
{{- define "endcap.selector" -}}
app.kubernetes.io/name: endcap
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "endcap.labels" -}}
{{ include "endcap.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* A third item names the resource, if the component's name does not. */}}
{{- define "endcap.metadata" -}}
name: {{ include "endcap.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "endcap.labels" . | nindent 2 }}
{{- end }}

{{/* The rows of components.yaml that these values call for. */}}
{{- define "endcap.components" -}}
{{- $all := .Files.Get "components.yaml" | fromYaml -}}
{{- if not .Values.spark.enabled -}}
  {{- $all = omit $all "spark-driver" "spark-executor" -}}
  {{- $_ := set $all.trainer "uses" (without $all.trainer.uses "api") -}}
{{- end -}}
{{- if not .Values.imports.sources }}{{ $all = omit $all "import" }}{{ end -}}
{{- toYaml $all -}}
{{- end }}

{{/* Takes (list $ IMAGE). */}}
{{- define "endcap.image" -}}
{{- $ := first . }}{{ $image := last . -}}
{{- if contains ":" (base $image) -}}
{{ $image }}
{{- else -}}
{{ with $.Values.images.registry }}{{ trimSuffix "/" . }}/{{ end }}{{ $image }}:{{ $.Values.images.tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- define "endcap.tenants" -}}
{{ keys (.Values.settings.tenants | default dict) | sortAlpha | default (list (.Values.settings.tenant | default "default")) | toJson }}
{{- end }}
