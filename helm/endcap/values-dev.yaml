# One of everything, with its own Redis and store, and no keys. For a cluster on your own machine.
store:
  bundled: {enabled: true}
redis:
  bundled: {enabled: true}
access:
  open: true
shard:
  handoverSeconds: 300
