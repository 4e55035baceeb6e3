apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "endcap.metadata" (list $ "settings") | nindent 2 }}
data:
  endcap.toml: |
    {{- include "endcap.settings" . | nindent 4 }}
