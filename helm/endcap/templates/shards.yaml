{{- /*
A Deployment for each slice, named for the count as well, so that a new count makes a whole new set. Helm deletes the
old set at once, but its pods go on serving until the parameter server has moved the routers to the new one.
Shards need no Service: they report their own addresses.
*/}}
{{- define "endcap.shard" -}}
{{- $shard := (first .).Values.shard -}}
args: [--index={{ last . }}, --count={{ $shard.count }}]
labels: {endcap/slice: {{ last . }}-of-{{ $shard.count }}}
env:
  ENDCAP_ADVERTISED_HOST: {fieldRef: {fieldPath: status.podIP}}
  ENDCAP_HANDOVER_SECONDS: "{{ int $shard.handoverSeconds }}"
spec: {terminationGracePeriodSeconds: {{ add $shard.handoverSeconds 30 }}}
{{- end }}

{{- range $index := until (int .Values.shard.count) }}
{{- $extra := include "endcap.shard" (list $ $index) | fromYaml }}
---
{{ include "endcap.deployment" (list $ "shard" (print "shard-" (get $extra.labels "endcap/slice")) $extra) }}
{{- end }}
