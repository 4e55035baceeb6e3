{{/* endcap.toml: the operator's settings, and those that follow from the other values. */}}
{{- define "endcap.settings" -}}
{{- $name := include "endcap.name" . -}}
{{- $own := dict "param_server" (printf "%s-param-server:50055" $name) -}}

{{- if .Values.store.bundled.enabled -}}
  {{- if .Values.store.url }}{{ fail "set store.url or store.bundled.enabled, not both" }}{{ end -}}
  {{- $_ := set $own "data" "s3://endcap" -}}
{{- else -}}
  {{- $_ := set $own "data" (required "set store.url to s3://BUCKET/PREFIX, or try the chart with -f values-dev.yaml" .Values.store.url) -}}
{{- end -}}

{{- if .Values.redis.bundled.enabled -}}
  {{- if .Values.redis.url }}{{ fail "set redis.url or redis.bundled.enabled, not both" }}{{ end -}}
  {{- $_ := set $own "redis_url" (printf "redis://%s-redis:6379?password_file=/etc/redis/password" $name) -}}
{{- else -}}
  {{- $_ := set $own "redis_url" (required "set redis.url, or try the chart with -f values-dev.yaml" .Values.redis.url) -}}
{{- end -}}
{{- if and (contains "+cluster:" $own.redis_url) (not .Values.redis.brokerUrl) -}}
  {{- fail "jobs cannot be queued on Redis Cluster: set redis.brokerUrl to a plain or Sentinel Redis" -}}
{{- end -}}
{{- $_ := set $own "broker_url" .Values.redis.brokerUrl -}}

{{- if .Values.spark.enabled -}}
  {{- $_ := set $own "spark" (dict "driver_template" "/etc/spark-pods/driver.yaml" "executor_template" "/etc/spark-pods/executor.yaml") -}}
{{- end -}}
{{- mergeOverwrite (deepCopy .Values.settings) $own | toToml -}}
{{- end }}

{{/* The environment and the volumes of a pod that serves or calls gRPC. */}}
{{- define "endcap.access" -}}
{{- $access := .Values.access -}}
{{- if $access.open -}}
env: {ENDCAP_ALLOW_UNAUTHENTICATED: "true"}
{{- else -}}
env:
  ENDCAP_KEYS_DIR: /etc/keys
  ENDCAP_API_KEY: internal
  {{- if $access.tls.enabled }}
  ENDCAP_TLS_DIR: /etc/tls
  ENDCAP_TLS_NAME: {{ $access.tls.name | quote }}
  ENDCAP_REQUIRE_CLIENT_CERTIFICATE: {{ $access.tls.mutual | quote }}
  {{- else }}
  ENDCAP_ALLOW_PLAINTEXT: "true"
  {{- end }}
volumes:
  keys:
    path: /etc/keys
    secret:
      secretName: {{ required "set access.keysSecret to the Secret that holds your API keys" $access.keysSecret | quote }}
  {{- if $access.tls.enabled }}
  tls:
    path: /etc/tls
    secret:
      secretName: {{ required "set access.tls.secret to the Secret that holds your certificate" $access.tls.secret | quote }}
  {{- end }}
{{- end -}}
{{- end }}

{{/* The same, for a pod that uses Redis. */}}
{{- define "endcap.redis" -}}
{{- with ternary (print (include "endcap.name" .) "-redis") .Values.redis.secret .Values.redis.bundled.enabled -}}
volumes:
  redis: {path: /etc/redis, secret: {secretName: {{ quote . }}}}
{{- end -}}
{{- end }}

{{/* The same, for a pod that uses the store. */}}
{{- define "endcap.store" -}}
{{- $name := include "endcap.name" . -}}
{{- if .Values.store.bundled.enabled -}}
env:
  AWS_ENDPOINT_URL: http://{{ $name }}-store:8333
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: endcap
  AWS_SECRET_ACCESS_KEY: {secretKeyRef: {name: {{ $name }}-store, key: password}}
{{- else -}}
env: {{ toJson .Values.store.env }}
{{- with .Values.store.secret }}
envFrom: [{secretRef: {name: {{ quote . }}}}]
{{- end }}
{{- end -}}
{{- end }}

{{/* The same, for a pod that starts Spark's pods. */}}
{{- define "endcap.api" -}}
volumes:
  spark: {path: /etc/spark-pods, configMap: {name: {{ include "endcap.name" . }}-spark}}
{{- end }}
