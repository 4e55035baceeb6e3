# Every value, at its default. Install with values-dev.yaml, values-staging.yaml or values-prod.yaml on top.

images:
  registry: ""  # goes before each image below that has no tag of its own
  tag: ""  # by default, the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The content of endcap.toml: any setting but those that the chart works out from the values below.
settings: {}

store:
  url: ""  # s3://bucket/prefix
  env: {}  # AWS_REGION, AWS_ENDPOINT_URL and so on
  secret: ""  # a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
  serviceAccountAnnotations: {}  # for workload identity, instead of a Secret
  bundled:  # one SeaweedFS pod instead, for development
    enabled: false
    image: chrislusf/seaweedfs:4.18
    size: 20Gi
    storageClass: ""
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

redis:
  # redis://, redis+sentinel:// or redis+cluster://, or rediss for TLS. It names its password and certificates as files:
  # rediss+sentinel://a:26379,b:26379/endcap?password_file=/etc/redis/password&ca_file=/etc/redis/ca.crt
  url: ""
  brokerUrl: ""  # for jobs. By default the same Redis, which then cannot be a Cluster.
  secret: ""  # a Secret whose keys become the files in /etc/redis
  bundled:  # one Valkey pod instead, for development
    enabled: false
    image: valkey/valkey:9.0
    size: 5Gi
    storageClass: ""
    resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}

access:
  open: false  # true: no keys and no TLS, so whoever can connect can read and change the data
  keysSecret: ""  # a Secret made from the folder that `endcap keys create` writes
  tls:
    enabled: true  # false only where a service mesh encrypts
    secret: ""  # with tls.crt, tls.key and, for a private authority, ca.crt
    name: endcap  # a DNS name in that certificate, which the services expect of each other
    mutual: false  # true: callers need a certificate from that authority as well as a key

# For every pod that runs Endcap. Each service below can override any of it under its own `pod`.
pod:
  annotations: {}
  labels: {}
  env: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

# A service computes on as many threads as its CPU limit or, if it has none, its CPU request.
router:
  image: endcap-model-server
  replicas: 1
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 2Gi}}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 20, cpuPercent: 60}
  service: {type: ClusterIP, annotations: {}}

shard:
  image: endcap-model-server
  count: 1  # how many slices the products are split into
  replicas: 1  # of each slice
  handoverSeconds: 1800  # how long a shard that is told to stop goes on serving, if nothing has taken its place
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 2Gi}}

ingest:
  image: endcap-ingest
  replicas: 1
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 2Gi}}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 8, cpuPercent: 70}
  service: {type: ClusterIP, annotations: {}}

paramServer:  # always one
  image: endcap-param-server
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 2Gi}}

trainer:
  image: endcap-trainer
  replicas: 1
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: 2, memory: 4Gi}}

evaluator:
  image: endcap-evaluator
  replicas: 1
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: 2, memory: 4Gi}}

# Lets the trainer start Spark drivers. Executors are sized by each job, with defaults under `settings.spark`.
spark:
  enabled: false
  image: endcap-spark
  resources: {requests: {cpu: 1, memory: 4Gi}, limits: {memory: 8Gi}}  # the driver's

# Each entry of `sources` is a CronJob that runs `endcap import`:
#   catalogue: {kind: products, source: s3://exports/products.csv, schedule: "0 * * * *"}
#   orders: {kind: events, sourceSecret: {name: shop-database, key: url}, args: [--table=orders, --watermark=id]}
imports:
  image: endcap-ingest
  schedule: "*/15 * * * *"  # for a source that has none of its own
  deadlineSeconds: 21600  # a run that is stuck, as on pulling its image, holds up that source's next ones for this long
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 2, memory: 4Gi}}
  sources: {}

# Each list but `egress` holds NetworkPolicy peers. The release's own pods always reach what they need of each other.
networkPolicy:
  enabled: true
  clients: [{podSelector: {}}]  # may call the router and ingest. By default, the pods of this namespace.
  operators: []  # may call every service but the shards. `kubectl exec` and `port-forward` need no entry.
  monitoring: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]  # may read metrics
  egress: [{}]  # rules that lead to Redis, the store, the Kubernetes API and imports' sources. By default, anywhere.

monitoring:
  dashboards:  # a ConfigMap for Grafana's sidecar
    enabled: true
    labels: {grafana_dashboard: "1"}
  prometheus:  # a ServiceMonitor and a PrometheusRule, which need the Prometheus Operator
    enabled: false
    labels: {}  # those that your Prometheus selects by
    interval: 15s
    runbookUrl: docs/monitoring.md  # where your team reads that page
    disabledAlerts: []
    latencySeconds: 0.1  # the 99th percentile above which EndcapSlow fires
    modelAgeHours: 72  # the age above which EndcapModelOld fires
