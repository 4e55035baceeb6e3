# No single pod's loss changes a list. Add store.url and redis.url, and create the four Secrets.
store:
  secret: endcap-store
redis:
  secret: endcap-redis
access:
  keysSecret: endcap-keys
  tls: {secret: endcap-tls}

# A router, a shard and ingest each keep about one core busy at most, so they grow by replicas.
router:
  resources: {requests: {cpu: 1, memory: 2Gi}, limits: {memory: 2Gi}}
  autoscaling: {enabled: true}
shard:
  count: 2
  replicas: 2
  resources: {requests: {cpu: 1, memory: 4Gi}, limits: {memory: 4Gi}}
ingest:
  replicas: 2
  resources: {requests: {cpu: 1, memory: 2Gi}, limits: {memory: 2Gi}}
paramServer:
  resources: {requests: {cpu: 1, memory: 8Gi}, limits: {memory: 8Gi}}
trainer:
  resources: {requests: {cpu: 4, memory: 16Gi}, limits: {cpu: 8, memory: 16Gi}}
evaluator:
  resources: {requests: {cpu: 2, memory: 16Gi}, limits: {cpu: 8, memory: 16Gi}}
spark:
  enabled: true
  resources: {requests: {cpu: 2, memory: 16Gi}, limits: {memory: 16Gi}}

monitoring:
  prometheus: {enabled: true}
