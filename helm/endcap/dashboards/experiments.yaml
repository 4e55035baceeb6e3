# templates/dashboards.yaml explains this format.
title: Experiments
from: now-14d
rows:
  - title: Split
    panels:
      - title: Customers
        queries:
          '{{experiment}}: {{variant}}': 'max by (tenant, experiment, variant) (endcap_experiment_customers{$shop})'
      - title: Skewed
        type: stat
        redFrom: 1
        about: 1 if the variants' sizes contradict the split. The results cannot be trusted then.
        queries: {'{{experiment}}': 'max by (tenant, experiment) (endcap_experiment_skewed{$shop})'}

  - title: Click-through
    panels:
      - title: By variant
        unit: percentunit
        queries:
          '{{experiment}}: {{variant}}': >-
            max by (tenant, experiment, variant) (endcap_experiment_mean{$shop, metric="click_through"})
      - title: Gain over the control
        unit: percentunit
        about: The interval stays valid however often you look. A variant has won once its low bound is above zero.
        queries:
          '{{experiment}}: {{variant}} {{bound}}': >-
            max by (tenant, experiment, variant, bound) (endcap_experiment_gain{$shop, metric="click_through"})

  - title: Conversion
    panels:
      - title: By variant
        unit: percentunit
        queries:
          '{{experiment}}: {{variant}}': >-
            max by (tenant, experiment, variant) (endcap_experiment_mean{$shop, metric="conversion"})
      - title: Gain over the control
        unit: percentunit
        about: The interval stays valid however often you look. A variant has won once its low bound is above zero.
        queries:
          '{{experiment}}: {{variant}} {{bound}}': >-
            max by (tenant, experiment, variant, bound) (endcap_experiment_gain{$shop, metric="conversion"})

  - title: Revenue per customer
    panels:
      - title: By variant
        unit: none
        queries:
          '{{experiment}}: {{variant}}': >-
            max by (tenant, experiment, variant) (endcap_experiment_mean{$shop, metric="revenue"})
      - title: Gain over the control
        unit: none
        about: The interval stays valid however often you look. A variant has won once its low bound is above zero.
        queries:
          '{{experiment}}: {{variant}} {{bound}}': >-
            max by (tenant, experiment, variant, bound) (endcap_experiment_gain{$shop, metric="revenue"})
