{{/*
The metadata and spec of a pod that runs Endcap. Takes (list $ COMPONENT EXTRA), where EXTRA may have `labels`, `spec`
and `container` to add, `env` by name (a string, or what goes under valueFrom) and `volumes` by name (with a `path`).
*/}}
{{- define "endcap.pod" -}}
{{- $ := first . }}{{ $name := index . 1 }}{{ $parts := deepCopy (last .) -}}
{{- $component := get (include "endcap.components" $ | fromYaml) $name -}}
{{- $values := get $.Values $component.values -}}
{{- $pod := mergeOverwrite (deepCopy $.Values.pod) ($values.pod | default dict) -}}

{{- $needs := $component.uses -}}
{{- if or $component.port (eq $name "test") }}{{ $needs = append $needs "access" }}{{ end -}}
{{- range append $needs "basics" }}{{ $parts = merge $parts (include (print "endcap." .) $ | fromYaml) }}{{ end -}}

{{- /* Libraries would otherwise start a thread for each of the node's cores. Spark sizes its executors itself. */ -}}
{{- if ne $name "spark-executor" -}}
  {{- $cpu := ternary "limits.cpu" "requests.cpu" (hasKey ($values.resources.limits | default dict) "cpu") -}}
  {{- range list "ENDCAP_THREADS" "OPENBLAS_NUM_THREADS" -}}
    {{- $_ := set $parts.env . (dict "resourceFieldRef" (dict "resource" $cpu)) -}}
  {{- end -}}
  {{- $parts = merge $parts (dict "container" (dict "resources" $values.resources)) -}}
{{- end -}}
metadata:
  labels:
    {{- merge (include "endcap.labels" . | fromYaml) ($parts.labels | default dict) $pod.labels | toYaml | nindent 4 }}
  annotations:
    {{- /* What a pod reads only when it starts. */}}
    {{- $read := print (include "endcap.settings" $) (ternary (toJson $.Values.spark) "" (eq $name "trainer")) }}
    {{- $scratch := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "kernels,tmp" }}
    {{- merge (dict "endcap/settings" (sha256sum $read)) $pod.annotations $scratch | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "endcap.name" $ }}-{{ $name }}
  automountServiceAccountToken: {{ has "api" $component.uses }}
  shareProcessNamespace: true {{- /* as process 1, a command would miss a SIGTERM that came while it was starting */}}
  {{- include "endcap.placement" (list $ $pod) | nindent 2 }}
  {{- with $parts.spec }}{{ toYaml . | nindent 2 }}{{ end }}
  containers:
    - name: {{ $name }}
      image: {{ include "endcap.image" (list $ $values.image) | quote }}
      workingDir: /tmp
      {{- include "endcap.container" $ | nindent 6 }}
      {{- toYaml $parts.container | nindent 6 }}
      {{- with $parts.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      env:
        {{- range $variable, $value := $parts.env }}
        - name: {{ $variable }}
          {{ if kindIs "map" $value }}valueFrom: {{ toJson $value }}{{ else }}value: {{ quote $value }}{{ end }}
        {{- end }}
        {{- with $pod.env }}{{ toYaml . | nindent 8 }}{{ end }}
      volumeMounts:
        {{- range $volume, $source := $parts.volumes }}
        - {name: {{ $volume }}, mountPath: {{ $source.path }}, readOnly: {{ not (hasKey $source "emptyDir") }}}
        {{- end }}
  volumes:
    {{- range $volume, $source := $parts.volumes }}
    - {{ merge (dict "name" $volume) (omit $source "path") | toJson }}
    {{- end }}
{{- end }}

{{- define "endcap.basics" -}}
env: {ENDCAP_SETTINGS: /etc/endcap/endcap.toml, HOME: /tmp, NUMBA_CACHE_DIR: /var/cache/kernels}
volumes:
  settings: {path: /etc/endcap, configMap: {name: {{ include "endcap.name" . }}-settings}}
  kernels: {path: /var/cache/kernels, emptyDir: {}}
  tmp: {path: /tmp, emptyDir: {}}
{{- end }}

{{/* Where a pod runs, and as whom. Takes (list $ POD_VALUES). */}}
{{- define "endcap.placement" -}}
{{- $pod := last . -}}
enableServiceLinks: false {{- /* they would be ENDCAP_* variables, which are settings */}}
securityContext: {{ merge (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) $pod.securityContext | toJson }}
{{- with (first .).Values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick $pod "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "endcap.container" -}}
imagePullPolicy: {{ .Values.images.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
