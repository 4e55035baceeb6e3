{{/*
A service's Deployment, with its disruption budget. Takes (list $ COMPONENT NAME EXTRA), where EXTRA is as for
"endcap.pod", and may also have `args` for `endcap serve`.
*/}}
{{- define "endcap.deployment" -}}
{{- $ := first . }}{{ $name := index . 1 }}{{ $extra := last . -}}
{{- $component := get (include "endcap.components" $ | fromYaml) $name -}}
{{- $values := get $.Values $component.values -}}
{{- $selector := merge (include "endcap.selector" . | fromYaml) ($extra.labels | default dict) -}}
{{- $serving := include "endcap.serving" (list $name $component.port ($extra.args | default list)) | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "endcap.metadata" (initial .) | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $values) }}
  replicas: {{ dig "replicas" 1 $values }}
  {{- end }}
  revisionHistoryLimit: 3
  progressDeadlineSeconds: {{ max 600 $.Values.shard.handoverSeconds }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    {{- include "endcap.pod" (list $ $name (mergeOverwrite $serving $extra)) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "endcap.metadata" (initial .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ toJson $selector }}}
{{- end }}

{{/*
What every pod that runs `endcap serve` has. Takes (list COMPONENT PORT ARGS).
The scheduler's defaults spread replicas over nodes and zones. A zone constraint here would replace them, and where
nodes have no zone label would turn off spreading over nodes too.
*/}}
{{- define "endcap.serving" -}}
labels: {endcap/metrics: "true"}
env: {ENDCAP_HOST: 0.0.0.0, ENDCAP_MONITORING_HOST: 0.0.0.0}
container:
  args: {{ concat (list "serve" (first .) (printf "--port=%v" (index . 1)) "--probe-port=50050" "--metrics-port=9464") (last .) | toJson }}
  ports:
    - {name: grpc, containerPort: {{ index . 1 }}}
    - {name: probes, containerPort: 50050} {{- /* the kubelet speaks no TLS */}}
    - {name: metrics, containerPort: 9464}
  startupProbe: {grpc: {port: 50050, service: liveness}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
  readinessProbe: {grpc: {port: 50050}, periodSeconds: 3, timeoutSeconds: 5, failureThreshold: 3}
  {{- /* Patient, because restarting a pod that is only busy moves its load onto the others. */}}
  livenessProbe: {grpc: {port: 50050, service: liveness}, periodSeconds: 20, timeoutSeconds: 15, failureThreshold: 6}
{{- end }}
