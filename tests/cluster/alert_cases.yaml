# For each alert: series a minute apart in promtool's notation, a time when it is still quiet, a time when it fires, and
# what it then says. JOB stands for this release's job label.
EndcapNotScraped:
  series: {'up{JOB, component="router"}': 1x4 stale, 'up{job="another"}': 1x30}
  quiet: 14m
  fires: 16m
  summary: Prometheus finds none of the release's pods.

EndcapServiceDown:
  series:
    up{JOB, component="ingest"}: 1x4 stale
    up{JOB, component="router", pod="a"}: 1x30
    up{JOB, component="router", pod="b"}: '0x30'
  quiet: 9m
  fires: 11m
  labels: {component: ingest}
  summary: No pod of the ingest is running.

EndcapErrors:
  series:
    endcap_rpc_seconds_count{JOB, component="router", tenant="shoes", code="OK"}: 0+1000x30
    endcap_rpc_seconds_count{JOB, component="router", tenant="shoes", code="UNAVAILABLE"}: 0+5x9 65+20x20
    endcap_rpc_seconds_count{JOB, component="router", tenant="books", code="INVALID_ARGUMENT"}: 0+1000x30
  quiet: 12m
  fires: 20m
  labels: {component: router, tenant: shoes}
  summary: The router fails more than 1% of the calls of shoes.

EndcapSliceMissing:
  series: {'endcap_slices_missing{JOB, tenant="shoes"}': 0 1 0 1x9, 'endcap_slices_missing{JOB, tenant="books"}': '0x12'}
  quiet: 4m
  fires: 6m
  labels: {tenant: shoes}
  summary: Some products of shoes are on no shard, so they cannot be recommended.

EndcapShedding:
  series: {'endcap_shed_total{JOB}': 0 50x9 60+10x20}
  quiet: 9m
  fires: 18m
  summary: The routers are too busy, and refuse requests.

EndcapTenantNotReady:
  series:
    endcap_tenant_ready{JOB, component="shard", tenant="shoes", pod="a"}: '0x30'
    endcap_tenant_ready{JOB, component="shard", tenant="shoes", pod="b"}: 1x30
    endcap_tenant_ready{JOB, component="shard", tenant="books", pod="a"}: 0x10 1x19
  quiet: 14m
  fires: 16m
  labels: {component: shard, tenant: shoes}
  summary: A pod of the shard cannot serve shoes.

EndcapDegraded:
  series:
    endcap_lists_total{JOB, tenant="shoes", degraded="False"}: 0+100x40
    endcap_lists_total{JOB, tenant="shoes", degraded="True"}: 0+4x14 66+10x25
  quiet: 20m
  fires: 30m
  labels: {tenant: shoes}
  summary: More than 5% of the lists of shoes are degraded.

EndcapSlow:
  series:
    endcap_placement_seconds_bucket{JOB, tenant="shoes", placement="similar", le="0.064"}: 0+100x14 1490+90x25
    endcap_placement_seconds_bucket{JOB, tenant="shoes", placement="similar", le="0.25"}: 0+100x40
    endcap_placement_seconds_bucket{JOB, tenant="shoes", placement="similar", le="+Inf"}: 0+100x40
  quiet: 20m
  fires: 30m
  labels: {tenant: shoes, placement: similar}
  summary: One list in a hundred of shoes takes over 0.1 s at similar.

EndcapIngestLag:
  series: {'endcap_undrained_seconds{JOB, tenant="shoes"}': 2x9 60+60x20}
  quiet: 16m
  fires: 18m
  labels: {tenant: shoes}
  summary: Events of shoes have been only in Redis for more than two minutes.

EndcapStale:
  series:
    endcap_live_lag_seconds{JOB, component="shard", tenant="shoes"}: 1x9 60+60x20
    endcap_feed_lag_seconds{JOB, component="param-server", tenant="shoes"}: 20x30
  quiet: 14m
  fires: 16m
  labels: {component: shard, tenant: shoes}
  summary: Changes to the catalogue of shoes do not reach the shard.

EndcapPromotionStuck:
  series: {'endcap_aliases_behind{JOB, tenant="shoes"}': 1x9 0 1x40}
  quiet: 40m
  fires: 42m
  labels: {tenant: shoes}
  summary: A promoted version of shoes has not gone live.

EndcapTrainingFailed:
  series:
    endcap_last_run{JOB, tenant="shoes", alias="main", outcome="published"}: 1x9 stale
    endcap_last_run{JOB, tenant="shoes", alias="main", outcome="refused"}: _x10 1x20
  quiet: 9m
  fires: 16m
  labels: {tenant: shoes, alias: main, outcome: refused}
  summary: "The last run of main for shoes: refused."

EndcapModelOld:
  series: {'endcap_model_age_seconds{JOB, tenant="shoes", alias="main"}': 258000+60x40}
  quiet: 35m
  fires: 37m
  labels: {tenant: shoes, alias: main}
  summary: The model main of shoes is more than 72 hours old.

EndcapExperimentSkewed:
  series: {'endcap_experiment_skewed{JOB, tenant="shoes", experiment="autumn"}': 0x9 1x40}
  quiet: 39m
  fires: 41m
  labels: {tenant: shoes, experiment: autumn}
  summary: The variants of autumn for shoes do not have the sizes of its split.

EndcapServedListsLost:
  series: {'endcap_served_dropped_total{JOB, tenant="shoes"}': 0 7x14 10+10x20}
  quiet: 15m
  fires: 28m
  labels: {tenant: shoes}
  summary: Lists served to shoes are not all logged, so its experiments and hit rate miss them.
