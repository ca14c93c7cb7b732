# For `promtool test rules`. Two processes, a and b, report the same figures unless a case says otherwise.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: 4% of failures is quiet, also when a process goes away, and so is everything else that is healthy
    interval: 1m
    input_series:
      - { series: 'gateway_redis_up{instance="a"}', values: 1x40 }
      - { series: 'gateway_outcomes_total{instance="a",channel="email",code="c",status="sent"}', values: 216000+96x40 }
      - { series: 'gateway_outcomes_total{instance="a",channel="email",code="c",status="failed"}', values: 9000+4x40 }
      - { series: 'gateway_outcomes_total{instance="b",channel="email",code="c",status="failed"}', values: 9000+4x20 stale }
      - { series: 'gateway_outcomes_total{instance="a",channel="email",code="c",status="suppressed"}', values: 0+50x40 }
      - { series: 'gateway_backlog_oldest_seconds{instance="a",channel="email"}', values: 400x40 }
      - { series: 'gateway_backlog_oldest_seconds{instance="b",channel="email"}', values: 400x40 }
      - { series: 'gateway_workers{instance="a",channel="email"}', values: 1x40 }
      - { series: 'gateway_null_adapter{instance="a",channel="email"}', values: 0x40 }
      - { series: 'gateway_redis_memory_ratio{instance="a"}', values: 0.7x40 }
      - { series: 'gateway_redis_memory_ratio{instance="b"}', values: 0.7x40 }
    promql_expr_test:
      - { expr: "count_over_time(ALERTS[40m])", eval_time: 40m, exp_samples: [] }

  - name: 6% of failures fires once for the channel and once for the code
    interval: 1m
    input_series:
      - { series: 'gateway_redis_up{instance="a"}', values: 1x20 }
      - { series: 'gateway_outcomes_total{instance="a",channel="sms",code="c",status="sent"}', values: 0+94x20 }
      - { series: 'gateway_outcomes_total{instance="b",channel="sms",code="c",status="sent"}', values: 0+94x20 }
      - { series: 'gateway_outcomes_total{instance="a",channel="sms",code="c",status="failed"}', values: 0+6x20 }
      - { series: 'gateway_outcomes_total{instance="b",channel="sms",code="c",status="failed"}', values: 0+6x20 }
    promql_expr_test:
      - expr: &firing count by (alertname, channel, code) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="GatewayChannelFailing",channel="sms"}', value: 1 }
          - { labels: '{alertname="GatewayCodeFailing",code="c"}', value: 1 }

  - name: a new gateway's failures count before it is 15 minutes old
    interval: 1m
    input_series:
      - { series: 'gateway_redis_up{instance="a"}', values: 1x8 }
      - { series: 'gateway_outcomes_total{instance="a",channel="sms",code="c",status="failed"}', values: 0+6x8 }
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="GatewayChannelFailing",channel="sms"}', value: 1 }
          - { labels: '{alertname="GatewayCodeFailing",code="c"}', value: 1 }

  - name: the first burst of failures of a rare code fires, although its channel is healthy, and then clears
    interval: 1m
    input_series:
      - { series: 'gateway_redis_up{instance="a"}', values: 1x45 }
      - { series: 'gateway_outcomes_total{instance="a",channel="email",code="c",status="sent"}', values: 0+1000x45 }
      - { series: 'gateway_outcomes_total{instance="a",channel="email",code="rare",status="failed"}', values: _x20 9x25 }
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="GatewayCodeFailing",code="rare"}', value: 1 }
      - { expr: *firing, eval_time: 40m, exp_samples: [] }

  - name: each kind of trouble fires its own alert
    interval: 1m
    input_series:
      - { series: 'gateway_backlog_oldest_seconds{instance="a",channel="email"}', values: 0+60x20 }
      - { series: 'gateway_workers{instance="a",channel="sms"}', values: 0x20 }
      - { series: 'gateway_null_adapter{instance="a",channel="webhook"}', values: 0x20 }
      - { series: 'gateway_null_adapter{instance="b",channel="webhook"}', values: 1x20 }
      - { series: 'gateway_redis_up{instance="a"}', values: 1x20 }
      - { series: 'gateway_redis_up{instance="b"}', values: 0x20 }
      - { series: 'gateway_redis_memory_ratio{instance="a"}', values: 0.8x20 }
      - { series: 'gateway_provider_failing{instance="a",channel="sms",provider="uk"}', values: 1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="GatewayBacklogStuck",channel="email"}', value: 1 }
          - { labels: '{alertname="GatewayProviderFailing",channel="sms"}', value: 1 }
          - { labels: '{alertname="GatewayNoWorker",channel="sms"}', value: 1 }
          - { labels: '{alertname="GatewayNullAdapter",channel="webhook"}', value: 1 }
          - { labels: '{alertname="GatewayRedisDown"}', value: 1 }
          - { labels: '{alertname="GatewayRedisNearlyFull"}', value: 1 }

  - name: silence from every process fires
    interval: 1m
    input_series:
      - { series: 'gateway_redis_up{instance="a"}', values: 1x5 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="GatewayRedisDown"}', value: 1 }

  - name: a process that reaches Redis and is not ready fires, unless another alert says why
    interval: 1m
    input_series:
      - { series: 'gateway_redis_up{namespace="replicas",instance="a"}', values: 1x5 }
      - { series: 'gateway_ready{namespace="replicas",instance="a"}', values: 0x5 }
      - { series: 'gateway_redis_up{namespace="replicas",instance="b"}', values: 1x5 }
      - { series: 'gateway_ready{namespace="replicas",instance="b"}', values: 1x5 }
      - { series: 'gateway_redis_up{namespace="down",instance="a"}', values: 0x5 }
      - { series: 'gateway_ready{namespace="down",instance="a"}', values: 0x5 }
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="GatewayNotReady",alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{namespace="replicas"}', value: 1 }]
