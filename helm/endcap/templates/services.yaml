{{- range $name, $component := include "endcap.components" . | fromYaml }}
{{- if and $component.port (ne $name "shard") }}
{{- $values := get $.Values $component.values }}
{{- $extra := dict }}
{{- if $component.openTo }}
  {{- /* gRPC may drop a call that arrives as it shuts down, so wait until every connection has aged out and moved on. */}}
  {{- $extra = fromYaml "spec: {terminationGracePeriodSeconds: 85}\ncontainer: {lifecycle: {preStop: {sleep: {seconds: 55}}}}" }}
{{- end }}
---
{{ include "endcap.deployment" (list $ $name $name $extra) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
  annotations: {{ dig "service" "annotations" dict $values | toJson }}
spec:
  type: {{ dig "service" "type" "ClusterIP" $values }}
  selector: {{- include "endcap.selector" (list $ $name) | nindent 4 }}
  ports: [{name: grpc, port: {{ $component.port }}, targetPort: grpc}]
{{- if dig "autoscaling" "enabled" false $values }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "endcap.name" $ }}-{{ $name }}}
  minReplicas: {{ $values.autoscaling.minReplicas }}
  maxReplicas: {{ $values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $values.autoscaling.cpuPercent }}}}
{{- end }}
{{- end }}
{{- end }}
---
# It resolves to every ready router, so that a gRPC client with round_robin spreads its calls over them.
apiVersion: v1
kind: Service
metadata:
  {{- include "endcap.metadata" (list $ "router" "routers") | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "endcap.selector" (list $ "router") | nindent 4 }}
  ports: [{name: grpc, port: 50051, targetPort: grpc}]
