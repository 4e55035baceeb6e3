{{- define "endcap.spark.driver" -}}
env: {ENDCAP_HOST: {fieldRef: {fieldPath: status.podIP}}}
container: {command: [endcap, spark, driver]}
{{- end }}

{{- define "endcap.spark.executor" -}}
volumes: {spark-local-dir-1: {path: /var/cache/spark, emptyDir: {}}}
container: {command: [endcap, spark]}
{{- end }}

{{- define "endcap.spark.rules" -}}
trainer:
  - {apiGroups: [""], resources: [pods], verbs: [create, list, delete]}
spark-driver:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete, deletecollection]}
{{- end }}

{{- if .Values.spark.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "endcap.metadata" (list $ "settings" "spark") | nindent 2 }}
data:
  {{- range $role := list "driver" "executor" }}
  {{- $pod := include "endcap.pod" (list $ (print "spark-" $role) (include (print "endcap.spark." $role) $ | fromYaml)) | fromYaml }}
  {{- $named := dict "name" (print (include "endcap.name" $) "-spark-" $role) "namespace" $.Release.Namespace }}
  {{ $role }}.yaml: |
    {{- merge $pod (dict "apiVersion" "v1" "kind" "Pod" "metadata" $named) | toYaml | nindent 4 }}
  {{- end }}
{{- range $name, $rules := include "endcap.spark.rules" . | fromYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "endcap.name" $ }}-{{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ include "endcap.name" $ }}-{{ $name }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
{{- end }}
