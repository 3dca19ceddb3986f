"""A station's health in Prometheus's text format. No figure or label names a person."""

from collections.abc import Iterator, Mapping

from nasion.daemon.protocol.health import Health

# Name, help, field, and what to divide the field by. A name that ends in `_total` is a counter.
_OF_STATION = [
    ("start_time_seconds", "When the bus started.", "started_at", 1),
    ("people", "Enrolled people.", "people", 1),
    ("journal_head", "The number of the newest event.", "head", 1),
    ("journal_bytes", "The journal's size on disk.", "journal_bytes", 1),
    ("disk_free_bytes", "Free space for the state folder.", "free_bytes", 1),
    ("dropped_messages_total", "Messages that were malformed or beyond the sender's role.", "dropped_messages", 1),
    ("refused_keys_total", "Connections with an unknown key.", "refused_keys", 1),
]
_OF_SOURCE = [
    ("connected", "Whether the source is there.", "connected", 1),
    ("results_total", "Results, rejections included.", "results", 1),
    ("rejected_total", "Rejected scans.", "rejected", 1),
    ("skipped_total", "Frames of a stream that got no result.", "skipped", 1),
    ("lost_total", "Files that were overwritten before they could be read.", "lost", 1),
    ("waiting_scans", "Scans that wait for a result.", "waiting", 1),
    ("stalled_scans", "Files that are half written.", "stalled", 1),
    ("lag_seconds", "How long the oldest waiting scan has waited.", "lag_s", 1),
    ("median_latency_seconds", "From arrival to result, over the last ten seconds.", "median_latency_ms", 1000),
    ("worst_latency_seconds", "From arrival to result, over the last ten seconds.", "worst_latency_ms", 1000),
    ("last_result_time_seconds", "When the newest result was made.", "last_result_at", 1),
]
_OF_SINK = [
    ("connected", "Whether the sink's process is there.", "connected", 1),
    ("waiting_events", "Events that it has not dealt with yet.", "behind", 1),
    ("lag_seconds", "The age of the oldest of those.", "lag_s", 1),
    ("sent_total", "Events delivered.", "sent", 1),
    ("refused_total", "Events that the receiver refused for good.", "refused", 1),
]


def metrics_text(health: Health | None, listeners: int) -> str:
    """The text of /metrics. `health` is None while the bus does not answer."""
    lines = [
        *_metric("up", "Whether the bus answers.", {"": health is not None}),
        *_metric("dashboard_listeners", "Open event streams.", {"": listeners}),
    ]
    if health is not None:
        lines += _metric("problems", "What `nasion status` would complain of.", {"": len(health.problems)})
        lines += _metric("workers", "Connected workers.", {"": len(health.workers)})
        for name, about, field, divisor in _OF_STATION:
            lines += _metric(name, about, {"": getattr(health, field)}, divisor)
        for name, about, field, divisor in _OF_SOURCE:
            values = {f'{{source="{source.source_id}"}}': getattr(source, field) for source in health.sources}
            lines += _metric(f"source_{name}", about, values, divisor)
        for name, about, field, divisor in _OF_SINK:
            values = {f'{{sink="{sink.name}"}}': getattr(sink, field) for sink in health.sinks}
            lines += _metric(f"sink_{name}", about, values, divisor)
        failing = {f'{{sink="{sink.name}"}}': float(sink.problem is not None) for sink in health.sinks}
        lines += _metric("sink_failing", "Whether its deliveries fail at present.", failing)
    return "\n".join(lines) + "\n"


def _metric(name: str, about: str, values: Mapping[str, float | None], divisor: int = 1) -> Iterator[str]:
    yield f"# HELP nasion_{name} {about}"
    yield f"# TYPE nasion_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    yield from (
        f"nasion_{name}{labels} {value / divisor:.15g}" for labels, value in values.items() if value is not None
    )
