{{- range $name, $component := include "endcap.components" . | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
  {{- if has "store" $component.uses }}
  annotations: {{ toJson $.Values.store.serviceAccountAnnotations }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
