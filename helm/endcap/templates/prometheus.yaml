{{- define "endcap.operated" -}}
{{ include "endcap.metadata" (list . "monitoring") }}
  {{- range $label, $value := .Values.monitoring.prometheus.labels }}
  {{ $label }}: {{ quote $value }}
  {{- end }}
{{- end }}

{{- $values := .Values.monitoring.prometheus }}
{{- if $values.enabled }}
{{- $job := include "endcap.job" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "endcap.metadata" (list . "monitoring") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: endcap, app.kubernetes.io/instance: {{ quote .Release.Name }}, endcap/metrics: "true"}
  ports: [{name: metrics, port: 9464, targetPort: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "endcap.operated" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "endcap.selector" (list . "monitoring") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $values.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "endcap.operated" . | nindent 2 }}
spec:
  groups:
    - name: endcap
      rules:
        {{- $text := .Files.Get "alerts.yaml" | replace "$here" (printf "job=%q" $job) }}
        {{- range list "latencySeconds" "modelAgeHours" }}{{ $text = replace (print "$" .) (get $values . | toString) $text }}{{ end }}
        {{- range (fromYaml $text).rules }}
        {{- if not (has .alert $values.disabledAlerts) }}
        - alert: {{ .alert }}
          expr: {{ quote .expr }}
          for: {{ .for }}
          labels: {severity: {{ .severity }}, namespace: {{ quote $.Release.Namespace }}, job: {{ quote $job }}}
          annotations:
            summary: {{ quote .summary }}
            runbook_url: {{ printf "%s#%s" $values.runbookUrl (lower .alert) | quote }}
        {{- end }}
        {{- end }}
{{- end }}
