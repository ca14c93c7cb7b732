# Prometheus alert rules. docs/on-call.md gives each one's cause and remedy.
#
# Most figures come from Redis, so every process reports the same ones: take the max across processes, never the sum.
# The namespace label, where there is one, keeps separate gateways apart.
groups:
  - name: gateway
    rules:
      - record: gateway:outcomes:total
        expr: max by (namespace, channel, code, status) (gateway_outcomes_total)

      # increase() alone misses the first failures of a series that did not exist 15 minutes ago. It serves only while
      # there is nothing that old to compare with.
      - record: gateway:outcomes:last15m
        expr: |
          clamp_min(gateway:outcomes:total - gateway:outcomes:total offset 15m, 0)
          or (gateway:outcomes:total and on (namespace) gateway_redis_up offset 15m == 1)
          or max by (namespace, channel, code, status) (increase(gateway_outcomes_total[15m]))

      # A bounce was first counted as sent, so it is not in the total again.
      - alert: GatewayChannelFailing
        expr: |
          sum by (namespace, channel) (gateway:outcomes:last15m{status=~"failed|expired|bounced"})
          / sum by (namespace, channel) (gateway:outcomes:last15m{status=~"failed|expired|sent"}) > 0.05
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of {{ $labels.channel }} deliveries failed in the last 15 minutes.
          description: See why with `gateway deliveries list --status failed --channel {{ $labels.channel }}`.

      - alert: GatewayCodeFailing
        expr: |
          sum by (namespace, code) (gateway:outcomes:last15m{status=~"failed|expired|bounced"})
          / sum by (namespace, code) (gateway:outcomes:last15m{status=~"failed|expired|sent"}) > 0.05
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of {{ $labels.code }} deliveries failed in the last 15 minutes.
          description: See why with `gateway deliveries list --status failed --code {{ $labels.code }}`.

      - alert: GatewayBacklogStuck
        expr: max by (namespace, channel) (gateway_backlog_oldest_seconds) > 600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.channel }} backlog has waited for over 10 minutes.
          description: /readyz says whether the provider is down, refuses our credentials, or has no worker.

      - alert: GatewayProviderFailing
        expr: max by (namespace, channel, provider) (gateway_provider_failing) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.channel }} provider {{ $labels.provider }} has been failing for 15 minutes.
          description: /readyz says which account or endpoint. A failover may be hiding it.

      - alert: GatewayNoWorker
        expr: max by (namespace, channel) (gateway_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No live worker delivers {{ $labels.channel }}.
          description: Notifications are still accepted, and wait. Start `gateway worker`, or read its log.

      - alert: GatewayNullAdapter
        expr: max by (namespace, channel) (gateway_null_adapter) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A process has a null adapter for {{ $labels.channel }}, where delivery is required.
          description: It refuses that channel's work. Set {{ $labels.channel }}.adapter to a real provider.

      - alert: GatewayRedisDown
        expr: min by (namespace) (gateway_redis_up) == 0 or absent(gateway_redis_up)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A gateway process cannot reach Redis, or none is reporting at all.
          description: Without Redis, nothing is accepted or delivered. /readyz gives the error.

      - alert: GatewayNotReady
        expr: |
          min by (namespace) (gateway_ready) == 0
          unless on (namespace) (gateway_redis_up == 0 or gateway_null_adapter == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A gateway process reaches Redis, but is not ready.
          description: /readyz says why. If no replica follows Redis's master, intake answers 503 until one does.

      - alert: GatewayRedisNearlyFull
        expr: max by (namespace) (gateway_redis_memory_ratio) > 0.75
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Redis has used over 75% of its memory limit.
          description: Dropping old records no longer makes room, and from 80% the tenants that hold most get a 503. Raise maxmemory.
