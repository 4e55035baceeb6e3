# Every kind of pod in a release. Credentials, mounts, Services and network policies all follow from this table.
#
#   values   its section of values.yaml
#   port     where it serves gRPC
#   uses     the store, Redis, the Kubernetes API
#   calls    other components
#   openTo   the list of peers under `networkPolicy`, besides operators
router: {values: router, port: 50051, uses: [redis], calls: [shard, param-server], openTo: clients}
ingest: {values: ingest, port: 50052, uses: [store, redis], calls: [param-server], openTo: clients}
trainer: {values: trainer, port: 50053, uses: [store, redis, api], calls: [router, ingest, trainer, evaluator, param-server]}
evaluator: {values: evaluator, port: 50054, uses: [store, redis], calls: []}
param-server: {values: paramServer, port: 50055, uses: [store, redis], calls: []}
shard: {values: shard, port: 50056, uses: [], calls: [param-server]}
spark-driver: {values: spark, uses: [store, redis, api], calls: [spark-executor]}
spark-executor: {values: spark, uses: [store], calls: [spark-driver, spark-executor]}
import: {values: imports, uses: [store], calls: []}
test: {values: router, uses: [], calls: [router]}
