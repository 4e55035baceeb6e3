{{- /* The Redis and the store of a development release: one pod and one volume each. */}}
{{- define "endcap.bundled.redis" -}}
command: [valkey-server]
args: [--bind, 0.0.0.0, --dir, /data, --appendonly, "yes", --appendfsync, always, --save, "", --requirepass, $(PASSWORD)]
ports: [{name: main, containerPort: 6379}]
env:
  - {name: PASSWORD, valueFrom: {secretKeyRef: {name: {{ . }}, key: password}}}
{{- end }}

{{- define "endcap.bundled.store" -}}
command: [weed, -logtostderr, server, -s3]
args:
  - -dir=/data
  - -ip=$(POD_IP)
  - -ip.bind=$(POD_IP)
  - -s3.ip.bind=0.0.0.0
  - -s3.port.iceberg=0
  - -master.peers=none
  - -master.telemetry=false
  - -master.volumeSizeLimitMB=512
  - -volume.max=100
  - -volume.preStopSeconds=0
ports: [{name: main, containerPort: 8333}]
startupProbe:  # it has started once it has the bucket
  exec:
    command:
      - sh
      - -c
      - printf 's3.bucket.create -name endcap\ns3.bucket.list\n' | timeout 20 weed shell -master=$POD_IP:9333 | grep 'endcap.*size'
  periodSeconds: 3
  timeoutSeconds: 25
  failureThreshold: 40
env:
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  - {name: AWS_ACCESS_KEY_ID, value: endcap}
  - {name: AWS_SECRET_ACCESS_KEY, valueFrom: {secretKeyRef: {name: {{ . }}, key: password}}}
{{- end }}

{{- range $name := list "redis" "store" }}
{{- $values := (get $.Values $name).bundled }}
{{- if $values.enabled }}
{{- $fullName := print (include "endcap.name" $) "-" $name }}
{{- $container := include (print "endcap.bundled." $name) $fullName | fromYaml }}
---
# Made at random by the first install, and kept by upgrades.
apiVersion: v1
kind: Secret
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
data:
  password: {{ lookup "v1" "Secret" $.Release.Namespace $fullName | dig "data" "password" (randAlphaNum 32 | b64enc) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
spec:
  serviceName: {{ $fullName }}
  selector:
    matchLabels: {{- include "endcap.selector" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "endcap.selector" (list $ $name) | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "endcap.placement" (list $ $.Values.pod) | nindent 6 }}
      containers:
        - name: {{ $name }}
          image: {{ quote $values.image }}
          resources: {{ toJson $values.resources }}
          readinessProbe: {tcpSocket: {port: main}, periodSeconds: 3}
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
          {{- include "endcap.container" $ | nindent 10 }}
          {{- toYaml $container | nindent 10 }}
      volumes: [{name: tmp, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $values.size }}}}
        {{- with $values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "endcap.metadata" (list $ $name) | nindent 2 }}
spec:
  selector: {{- include "endcap.selector" (list $ $name) | nindent 4 }}
  ports: [{name: tcp, port: {{ (first $container.ports).containerPort }}, targetPort: main}]
{{- end }}
{{- end }}
