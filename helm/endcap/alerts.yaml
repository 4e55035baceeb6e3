# The rules of templates/prometheus.yaml. $here selects this release, and $latencySeconds and $modelAgeHours are values.
# Each has a section in docs/monitoring.md and a case in tests/cluster/alert_cases.yaml.
rules:
  - alert: EndcapNotScraped
    severity: critical
    for: 10m
    summary: Prometheus finds none of the release's pods.
    expr: absent(up{$here})

  - alert: EndcapServiceDown
    severity: critical
    for: 5m
    summary: No pod of the {{ $labels.component }} is running.
    expr: group by (component) (max_over_time(up{$here}[1d])) unless group by (component) (up{$here} == 1)

  - alert: EndcapErrors
    severity: critical
    for: 5m
    summary: The {{ $labels.component }} fails more than 1% of the calls of {{ $labels.tenant }}.
    expr: >-
      sum by (component, tenant) (rate(endcap_rpc_seconds_count{$here, component=~"router|ingest",
      code=~"INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED|DATA_LOSS"}[5m]))
      / sum by (component, tenant) (rate(endcap_rpc_seconds_count{$here}[5m])) > 0.01

  - alert: EndcapSliceMissing
    severity: critical
    for: 2m
    summary: Some products of {{ $labels.tenant }} are on no shard, so they cannot be recommended.
    expr: max by (tenant) (endcap_slices_missing{$here}) > 0

  - alert: EndcapShedding
    severity: critical
    for: 5m
    summary: The routers are too busy, and refuse requests.
    expr: sum(rate(endcap_shed_total{$here}[2m])) > 0

  - alert: EndcapTenantNotReady
    severity: warning
    for: 15m
    summary: A pod of the {{ $labels.component }} cannot serve {{ $labels.tenant }}.
    expr: min by (component, tenant) (endcap_tenant_ready{$here}) == 0

  - alert: EndcapDegraded
    severity: warning
    for: 10m
    summary: More than 5% of the lists of {{ $labels.tenant }} are degraded.
    expr: >-
      sum by (tenant) (rate(endcap_lists_total{$here, degraded="True"}[5m]))
      / sum by (tenant) (rate(endcap_lists_total{$here}[5m])) > 0.05

  - alert: EndcapSlow
    severity: warning
    for: 10m
    summary: One list in a hundred of {{ $labels.tenant }} takes over $latencySeconds s at {{ $labels.placement }}.
    expr: >-
      histogram_quantile(0.99, sum by (le, tenant, placement) (rate(endcap_placement_seconds_bucket{$here}[5m])))
      > $latencySeconds

  - alert: EndcapIngestLag
    severity: warning
    for: 5m
    summary: Events of {{ $labels.tenant }} have been only in Redis for more than two minutes.
    expr: max by (tenant) (endcap_undrained_seconds{$here}) > 120

  - alert: EndcapStale
    severity: warning
    for: 5m
    summary: Changes to the catalogue of {{ $labels.tenant }} do not reach the {{ $labels.component }}.
    expr: >-
      max by (component, tenant) (endcap_live_lag_seconds{$here}) > 10
      or max by (component, tenant) (endcap_feed_lag_seconds{$here}) > 30

  - alert: EndcapPromotionStuck
    severity: warning
    for: 30m
    summary: A promoted version of {{ $labels.tenant }} has not gone live.
    expr: max by (tenant) (endcap_aliases_behind{$here}) > 0

  - alert: EndcapTrainingFailed
    severity: warning
    for: 5m
    summary: "The last run of {{ $labels.alias }} for {{ $labels.tenant }}: {{ $labels.outcome }}."
    expr: max by (tenant, alias, outcome) (endcap_last_run{$here, outcome=~"failed|refused"}) > 0

  - alert: EndcapModelOld
    severity: warning
    for: 15m
    summary: The model {{ $labels.alias }} of {{ $labels.tenant }} is more than $modelAgeHours hours old.
    expr: max by (tenant, alias) (endcap_model_age_seconds{$here}) > $modelAgeHours * 3600

  - alert: EndcapExperimentSkewed
    severity: warning
    for: 30m
    summary: The variants of {{ $labels.experiment }} for {{ $labels.tenant }} do not have the sizes of its split.
    expr: max by (tenant, experiment) (endcap_experiment_skewed{$here}) > 0

  - alert: EndcapServedListsLost
    severity: warning
    for: 10m
    summary: Lists served to {{ $labels.tenant }} are not all logged, so its experiments and hit rate miss them.
    expr: sum by (tenant) (rate(endcap_served_dropped_total{$here}[5m])) > 0
