# templates/dashboards.yaml explains this format.
title: Serving
rows:
  - title: At a glance
    panels:
      - title: Lists a second
        type: stat
        unit: reqps
        queries: {lists: 'sum(rate(endcap_lists_total{$shop}[$rate]))'}
      - title: 99th percentile
        type: stat
        unit: s
        queries: {p99: 'histogram_quantile(0.99, sum by (le) (rate(endcap_placement_seconds_bucket{$shop}[$rate])))'}
      - title: Degraded lists
        type: stat
        unit: percentunit
        redFrom: 0.05
        about: Made while a shard or Redis was down, or made simpler under load.
        queries:
          degraded: >-
            1 - (sum(rate(endcap_lists_total{$shop, degraded="False"}[$rate])) or vector(0))
            / sum(rate(endcap_lists_total{$shop}[$rate]))
      - title: Slices without a shard
        type: stat
        redFrom: 1
        queries: {missing: 'max(endcap_slices_missing{$shop})'}

  - title: Latency by placement
    percentiles: endcap_placement_seconds_bucket{$shop}
    by: placement
  - title: Latency by stage, over all tenants
    percentiles: endcap_stage_seconds_bucket{$here}
    by: stage
  - title: Latency by shard, over all tenants
    percentiles: endcap_shard_seconds_bucket{$here}
    by: slice

  - title: Traffic
    panels:
      - title: Lists by placement
        unit: reqps
        queries: {'{{placement}}': 'sum by (placement) (rate(endcap_lists_total{$shop}[$rate]))'}
      - title: Lists by level
        unit: reqps
        about: A busy router steps down from full lists to simple ones, and then to what is trending.
        queries:
          '{{level}}, degraded: {{degraded}}': 'sum by (level, degraded) (rate(endcap_lists_total{$shop}[$rate]))'
      - title: Calls by method
        unit: reqps
        queries:
          '{{method}}': 'sum by (method) (rate(endcap_rpc_seconds_count{$shop, component=~"router|ingest"}[$rate]))'
      - title: Searches by shard
        unit: reqps
        about: The replicas of a slice should share them evenly.
        queries: {'{{pod}}': 'rate(endcap_shard_searches_total{$here}[$rate])'}

  - title: Errors
    panels:
      - title: Calls that did not succeed
        unit: reqps
        queries:
          '{{component}} {{method}} {{code}}': >-
            sum by (component, method, code) (rate(endcap_rpc_seconds_count{$shop, code!="OK"}[$rate]))
      - title: Failed calls to shards
        unit: reqps
        about: A caller notices only if no replica of the slice answers.
        queries: {'slice {{slice}}': 'sum by (slice) (rate(endcap_shard_failures_total{$here}[$rate]))'}
      - title: Requests refused under load
        unit: reqps
        queries: {refused: 'sum(rate(endcap_shed_total{$here}[$rate]))'}

  - title: Pods
    panels:
      - title: Running
        queries: {'{{component}}': 'sum by (component) (up{$here})'}
      - title: Cores in use
        about: A router or a shard keeps about one busy at most.
        queries: {'{{pod}}': 'rate(process_cpu_seconds_total{$here}[$rate])'}
      - title: Memory
        unit: bytes
        queries: {'{{pod}}': 'process_resident_memory_bytes{$here}'}
