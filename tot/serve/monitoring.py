"""What an operator sees of each request: a line in the log, and Prometheus's metrics."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from tot.core.calls import Call
from tot.engine.cap import SpendCap
from tot.result import Result

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""If this variable names a folder when prometheus-client is imported, processes count together."""

CLIENT_LEFT = 499  # as nginx logs it

request_log = logging.getLogger("tot.serve.requests")

_BUCKETS = (0.01, 0.05, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)


@dataclass(slots=True)
class LogEntry:
    """What became of one request. Nothing here was written by the client.

    Attributes:
        route: The route's pattern.
        status: The HTTP status; for a stream that failed, the one that its error would have had.
        code: The error's code.
        method: What `model` named, if the server knows it, without its settings.
        id: The run's name.
        size: The body's bytes.
        result: The search, also if it failed or was abandoned.
    """

    route: str
    status: int = CLIENT_LEFT
    code: str | None = None
    method: str = ""
    id: str | None = None
    size: int = 0
    result: Result | None = None
    started: float = field(default_factory=time.perf_counter)


class Monitor(Collector):
    """Counts and logs requests as they end.

    Attributes:
        in_flight: The searches under way.
    """

    def __init__(self, cap: SpendCap) -> None:
        own = self._registry = CollectorRegistry()
        if METRICS_FOLDER in os.environ:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
            own = CollectorRegistry()
        self._cap = cap
        self._registry.register(self)

        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"tot_{name}", meaning, labels, registry=own).labels)

        self._requests = counter("requests", "Requests ended.", "route", "method", "status")
        self._calls = counter("upstream_calls", "Calls sent to a model.", "model", "outcome")
        self._hits = counter("cache_hits", "Calls answered without sending anything.", "model")
        self._tokens = counter("tokens", "Tokens paid for.", "model", "kind")
        self._dollars = counter("dollars", "Dollars paid, where the price is known.", "model")
        seconds = Histogram(
            "tot_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=own
        )
        self._seconds = cache(seconds.labels)
        self.in_flight = Gauge(
            "tot_searches_in_flight", "Under way.", registry=own, multiprocess_mode="livesum"
        )

    def metrics(self) -> bytes:
        """Return the body of `/metrics`."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Read the cap afresh for each scrape, since other processes spend under it too."""
        limit, total = self._cap.limit, self._cap.read_total()
        yield _by_unit("limit", "The cap on spending.", limit.calls, limit.tokens, limit.dollars)
        yield _by_unit("spent", "What counts against it.", total.calls, total.tokens, total.cost)

    def record(self, entry: LogEntry) -> None:
        """Count a request that has ended, and log it."""
        seconds = time.perf_counter() - entry.started
        self._requests(entry.route, entry.method, entry.status).inc()
        self._seconds(entry.route).observe(seconds)
        for call in entry.result.calls if entry.result else ():
            self._count(call)
        # Probes come every few seconds, and would bury the rest.
        level = logging.DEBUG if entry.route == "/health" else logging.INFO
        if request_log.isEnabledFor(level):
            request_log.log(level, "%s", _line(entry, seconds))

    def _count(self, call: Call) -> None:
        if call.cached:
            self._hits(call.model).inc()
        elif (billed := call.billed).calls:
            outcome = "failed" if call.error else "answered" if call.completions else "cancelled"
            self._calls(call.model, outcome).inc()
            self._tokens(call.model, "prompt").inc(billed.prompt_tokens)
            self._tokens(call.model, "completion").inc(billed.completion_tokens)
            if billed.cost is not None:
                self._dollars(call.model).inc(billed.cost)


def _by_unit(name: str, meaning: str, *amounts: float | None) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"tot_cap_{name}", meaning, labels=["unit"])
    for unit, amount in zip(("calls", "tokens", "dollars"), amounts, strict=True):
        if amount is not None:
            gauge.add_metric([unit], amount)
    return gauge


def _line(entry: LogEntry, seconds: float) -> str:
    fields: dict[str, object] = {
        "route": entry.route,
        "status": entry.status,
        "seconds": f"{seconds:.3f}",
        "code": entry.code,
        "method": entry.method or None,
        "id": entry.id,
    }
    if (result := entry.result) is not None:
        billed = result.billed
        fields |= {
            "stop": result.stop_reason,
            "calls": billed.calls,
            "cached": sum(call.cached for call in result.calls),
            "tokens": billed.tokens,
            "dollars": None if billed.cost is None else f"{billed.cost:.6f}",
        }
    return " ".join(f"{name}={value}" for name, value in fields.items() if value is not None)
