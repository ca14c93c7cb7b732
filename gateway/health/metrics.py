"""Prometheus metrics. They are kept in Redis, so every process reports the same, whoever did the work."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from channels.contract import CHANNELS
from gateway.health.provider_checks import failing, removed_endpoints
from gateway.health.readiness import Findings
from gateway.model.lanes import read_destination
from gateway.store.wire.exchanging import DELIVERY_TIME_BUCKETS_MS
from gateway.store.wire.reading import State

# By the first part of a name in Redis's counts: the metric, its help and its labels.
_COUNTERS = {
    "accepted": ("accepted", "Notifications accepted.", ["code"]),
    "repeated": ("repeated_requests", "Requests answered from an idempotency key.", []),
    "outcome": ("outcomes", "Deliveries that reached a closed status.", ["channel", "status", "code"]),
    "unrouted": ("unrouted_events", "Events whose topic no template takes.", []),
    "evicted": ("evicted", "Settled notifications dropped early to make room.", []),
}
# By a Backlog's field. Each is given for every channel, and as gateway_provider_... for every provider.
_GAUGES = {
    "backlog": ("backlog", "Open deliveries."),
    "oldest_seconds": ("backlog_oldest_seconds", "How long the oldest due delivery has been due."),
    "workers": ("workers", "Live workers, for channels in use."),
    "open_breakers": ("open_breakers", "Destinations that are paused because they keep failing."),
}
_BY_PROVIDER = ["channel", "provider"]


class _Snapshot(Collector):
    def __init__(self, findings: Findings, counts: dict[str, int]) -> None:
        self._findings, self._counts = findings, counts

    def collect(self) -> Iterator[Metric]:
        findings, state = self._findings, self._findings.state
        yield GaugeMetricFamily("gateway_ready", "1 unless /readyz fails.", findings.readiness.status != "fail")
        yield GaugeMetricFamily("gateway_redis_up", "1 while Redis takes writes.", state is not None)
        yield from self._null_adapters()
        if state is None:
            return
        yield GaugeMetricFamily("gateway_redis_memory_ratio", "Share of maxmemory in use.", state.memory_share)
        yield self._holdings()
        yield from self._backlogs(state)
        yield from self._counters()
        yield from self._attempts()
        yield self._time_to_deliver()

    def _null_adapters(self) -> Iterator[Metric]:
        text, blocked = "1 if required, yet with no real adapter.", {each.key for each in self._findings.blocked}
        by_channel = GaugeMetricFamily("gateway_null_adapter", text, labels=["channel"])
        by_provider = GaugeMetricFamily("gateway_provider_null_adapter", text, labels=_BY_PROVIDER)
        for name, channel in self._findings.settings.channels.items():
            by_channel.add_metric([name], any(each.key in blocked for each in channel.all_providers))
            for provider in channel.all_providers:
                by_provider.add_metric([name, provider.name], provider.key in blocked)
        yield from (by_channel, by_provider)

    def _holdings(self) -> Metric:
        text = "What cannot be dropped early, for the tenants that hold most."
        gauge = GaugeMetricFamily("gateway_tenant_held_bytes", text, labels=["tenant"])
        for name, size in self._counts.items():
            if name.startswith("held|"):
                gauge.add_metric([name.removeprefix("held|")], size)
        return gauge

    def _backlogs(self, state: State) -> Iterator[Metric]:
        used = self._findings.used
        channels = {name: found for name in CHANNELS if (found := state.of_channel(name)).backlog or name in used}
        providers = {key: found for key, found in state.providers.items() if read_destination(key).channel in channels}
        for field, (name, text) in _GAUGES.items():
            by_channel = GaugeMetricFamily(f"gateway_{name}", text, labels=["channel"])
            by_provider = GaugeMetricFamily(f"gateway_provider_{name}", text, labels=_BY_PROVIDER)
            for channel, found in channels.items():
                by_channel.add_metric([channel], getattr(found, field))
            for key, found in providers.items():
                by_provider.add_metric(read_destination(key)[:2], getattr(found, field))
            yield from (by_channel, by_provider)
        troubled = {provider.key for provider, _, _ in failing(self._findings.settings, state)}
        troubled |= {each.provider_key for each in removed_endpoints(self._findings.settings, state)}
        text = "1 if its account, its failover or a named endpoint keeps failing, or an awaited endpoint is not set."
        gauge = GaugeMetricFamily("gateway_provider_failing", text, labels=_BY_PROVIDER)
        for key in providers:
            gauge.add_metric(read_destination(key)[:2], key in troubled)
        yield gauge

    def _attempts(self) -> Iterator[Metric]:
        text, totals = "Attempts, by ok or the kind of failure.", Counter[tuple[str, str]]()
        by_provider = CounterMetricFamily("gateway_provider_attempts", text, labels=[*_BY_PROVIDER, "result"])
        for name, count in self._counts.items():
            if name.startswith("attempt|"):
                _, key, result = name.split("|")
                channel, provider, _ = read_destination(key)
                by_provider.add_metric([channel, provider, result], count)
                totals[channel, result] += count
        by_channel = CounterMetricFamily("gateway_attempts", text, labels=["channel", "result"])
        for labels, count in totals.items():
            by_channel.add_metric(labels, count)
        yield from (by_channel, by_provider)

    def _counters(self) -> Iterator[Metric]:
        for prefix, (name, text, labels) in _COUNTERS.items():
            counter = CounterMetricFamily(f"gateway_{name}", text, labels=labels)
            if not labels:
                counter.add_metric([], self._counts.get(prefix, 0))
            for key, count in self._counts.items():
                if key.startswith(f"{prefix}|"):
                    counter.add_metric(key.split("|", len(labels))[1:], count)
            yield counter

    def _time_to_deliver(self) -> Metric:
        text = "From when a delivery was first due until its provider took it."
        histogram = HistogramMetricFamily("gateway_time_to_deliver_seconds", text, labels=["channel"])
        bounds = [*(str(bound / 1000) for bound in DELIVERY_TIME_BUCKETS_MS), "+Inf"]
        for channel in CHANNELS:
            totals = accumulate(self._counts.get(f"took|{channel}|{n}", 0) for n in range(1, len(bounds) + 1))
            seconds = self._counts.get(f"took_ms|{channel}", 0) / 1000
            histogram.add_metric([channel], list(zip(bounds, totals, strict=True)), seconds)
        return histogram


def exposition(findings: Findings, counts: dict[str, int]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(findings, counts))
    return generate_latest(registry)
