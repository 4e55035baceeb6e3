# templates/dashboards.yaml explains this format.
title: Data and models
from: now-2d
rows:
  - title: Ingest
    panels:
      - title: Events
        unit: ops
        queries: {'{{tenant}} {{outcome}}': 'sum by (tenant, outcome) (rate(endcap_events_total{$shop}[$rate]))'}
      - title: Ingest lag
        unit: s
        about: How long the oldest acknowledged event has waited to reach the lake.
        queries: {'{{tenant}}': 'max by (tenant) (endcap_undrained_seconds{$shop})'}
      - title: Events that only Redis holds
        queries: {'{{tenant}}': 'max by (tenant) (endcap_undrained_events{$shop})'}

  - title: Freshness
    panels:
      - title: Age of the live state
        unit: s
        about: The catalogue, trends and new products, as the slowest router or shard has them.
        queries:
          '{{tenant}} {{component}}': 'max by (tenant, component) (endcap_live_lag_seconds{$shop})'
          '{{tenant}} param-server': 'max by (tenant) (endcap_feed_lag_seconds{$shop})'
      - title: Age of the model
        unit: s
        queries: {'{{tenant}} {{alias}}': 'max by (tenant, alias) (endcap_model_age_seconds{$shop})'}
      - title: Promotions
        queries:
          '{{tenant}}: not live yet': 'max by (tenant) (endcap_aliases_behind{$shop})'
          '{{tenant}} {{alias}}: held by a rollback': 'max by (tenant, alias) (endcap_model_held{$shop})'

  - title: Jobs
    panels:
      - title: Last run
        type: state-timeline
        redFrom: 1
        queries:
          '{{tenant}} {{alias}}: {{outcome}}': >-
            max by (tenant, alias, outcome) (endcap_last_run{$shop, outcome=~"failed|refused"}
            or 0 * endcap_last_run{$shop})
      - title: Jobs that have ended
        about: Since the pods that ran them started.
        queries: {'{{cause}}: {{outcome}}': 'sum by (cause, outcome) (endcap_jobs_total{$shop})'}
      - title: Mean time of a step
        unit: s
        about: Since the pods that ran them started, over all tenants.
        queries:
          '{{step}}': >-
            sum by (step) (endcap_job_step_seconds_sum{$here}) / sum by (step) (endcap_job_step_seconds_count{$here})

  - title: Model quality
    panels:
      - title: NDCG on the hold-out
        queries:
          '{{tenant}} {{alias}}': 'max by (tenant, alias) (endcap_model_ndcg{$shop})'
          '{{tenant}} {{alias}}: best sellers': 'max by (tenant, alias) (endcap_model_best_sellers_ndcg{$shop})'
      - title: Live hit rate
        unit: percentunit
        about: How often what people took was on their list.
        queries: {'{{tenant}} {{alias}}: {{period}}': 'max by (tenant, alias, period) (endcap_hit_rate{$shop})'}
