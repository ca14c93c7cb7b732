"""Prometheus metrics. They are kept in Redis, so every process reports the same, whoever did the work."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from channels.contract import CHANNELS
from gateway.health.readiness import Findings
from gateway.store.lanes import DELIVERY_TIME_BUCKETS_MS

# By the first part of a name in Redis's counts: the metric, its help and its labels.
_COUNTERS = {
    "accepted": ("accepted", "Notifications accepted.", ["code"]),
    "repeated": ("repeated_requests", "Requests answered from an idempotency key.", []),
    "outcome": ("outcomes", "Deliveries that reached a closed status.", ["channel", "status", "code"]),
    "attempt": ("attempts", "Attempts, by ok or the kind of failure.", ["channel", "result"]),
    "unrouted": ("unrouted_events", "Events whose topic no template takes.", []),
    "evicted": ("evicted", "Settled notifications dropped early to make room.", []),
}
_CHANNEL_GAUGES = {
    "backlog": ("backlog", "Open deliveries."),
    "oldest_seconds": ("backlog_oldest_seconds", "How long the oldest due delivery has been due."),
    "workers": ("workers", "Live workers, for channels in use."),
    "open_breakers": ("open_breakers", "Destinations that are paused because they keep failing."),
}


class _Snapshot(Collector):
    def __init__(self, findings: Findings, counts: dict[str, int]) -> None:
        self._findings, self._counts = findings, counts

    def collect(self) -> Iterator[Metric]:
        findings, state = self._findings, self._findings.state
        yield GaugeMetricFamily("gateway_ready", "1 unless /readyz fails.", findings.readiness.status != "fail")
        yield GaugeMetricFamily("gateway_redis_up", "1 while Redis takes writes.", state is not None)
        null = GaugeMetricFamily("gateway_null_adapter", "1 if required, yet with no real adapter.", labels=["channel"])
        for channel in CHANNELS:
            null.add_metric([channel], channel in findings.blocked)
        yield null
        if state is None:
            return
        yield GaugeMetricFamily("gateway_redis_memory_ratio", "Share of maxmemory in use.", state.memory_share)
        for field, (name, text) in _CHANNEL_GAUGES.items():
            gauge = GaugeMetricFamily(f"gateway_{name}", text, labels=["channel"])
            for channel, found in state.channels.items():
                if channel in findings.used or found.backlog:
                    gauge.add_metric([channel], getattr(found, field))
            yield gauge
        yield from self._counters()
        yield self._time_to_deliver()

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
