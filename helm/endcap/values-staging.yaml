# Production's shape at a small size. Add store.url and redis.url, and create the four Secrets.
store:
  secret: endcap-store
redis:
  secret: endcap-redis
access:
  keysSecret: endcap-keys
  tls: {secret: endcap-tls}

router:
  replicas: 2
shard:
  count: 2
spark:
  enabled: true

monitoring:
  prometheus: {enabled: true}
