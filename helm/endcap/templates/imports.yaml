{{- define "endcap.import" -}}
env:
  SOURCE: {{ if .sourceSecret }}{secretKeyRef: {{ toJson .sourceSecret }}}{{ else }}{{ quote .source }}{{ end }}
  {{- with .tenant }}
  ENDCAP_TENANT: {{ quote . }}
  {{- end }}
spec: {restartPolicy: Never}
container:
  args: {{ concat (list "import" .kind "$(SOURCE)") (.args | default list) | toJson }}
{{- end }}

{{- range $name, $source := .Values.imports.sources }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "endcap.metadata" (list $ "import" (print "import-" $name)) | nindent 2 }}
spec:
  schedule: {{ $source.schedule | default $.Values.imports.schedule | quote }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: {{ int $.Values.imports.deadlineSeconds }}
      template:
        {{- include "endcap.pod" (list $ "import" (include "endcap.import" $source | fromYaml)) | nindent 8 }}
{{- end }}
