{{- define "endcap.test" -}}
spec: {restartPolicy: Never}
container:
  args: [recommend, --server={{ include "endcap.name" (first .) }}-router:50051, --tenant={{ last . }}]
{{- end }}

{{- range $index, $tenant := include "endcap.tenants" . | fromJsonArray }}
{{- $pod := include "endcap.pod" (list $ "test" (include "endcap.test" (list $ $tenant) | fromYaml)) | fromYaml }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $named := dict "name" (print (include "endcap.name" $) "-test-" $index) "namespace" $.Release.Namespace "annotations" $hook }}
---
{{ merge $pod (dict "apiVersion" "v1" "kind" "Pod" "metadata" $named) | toYaml }}
{{- end }}
