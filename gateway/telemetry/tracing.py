"""A caller's `traceparent`, and OpenTelemetry spans where an exporter is configured."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.common.user_error import UserError

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def read_traceparent(header: str | None) -> str | None:
    """W3C Trace Context says to ignore one that is malformed."""
    return header if header and _TRACEPARENT.fullmatch(header) else None


class Tracer:
    def __init__(self) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
        except ImportError:
            raise UserError(
                "An OTLP endpoint is set, but spans need the `otel` extra: install it, or unset it."
            ) from None
        service = os.environ.get("OTEL_SERVICE_NAME", "notification-gateway")
        self._provider = TracerProvider(resource=Resource.create({"service.name": service}), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("gateway")
        self._propagator = TraceContextTextMapPropagator()

    @contextmanager
    def span(self, name: str, parent: str | None, **attributes: str) -> Iterator[str | None]:
        """Gives the `traceparent` of the new span."""
        context = self._propagator.extract({"traceparent": parent} if parent else {})
        with self._tracer.start_as_current_span(
            name, context, attributes=attributes, record_exception=False, set_status_on_exception=False
        ):
            carrier: dict[str, str] = {}
            self._propagator.inject(carrier)
            yield carrier.get("traceparent")

    def close(self) -> None:
        """Gives the last spans a second. A collector that is down must not hold up a stop."""
        flushing = threading.Thread(target=self._provider.force_flush, daemon=True)
        flushing.start()
        flushing.join(1)


def configured_tracer() -> Tracer | None:
    wanted = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return Tracer() if wanted else None
