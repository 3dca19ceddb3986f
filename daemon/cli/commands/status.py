"""`nasion status`."""

import time
from datetime import timedelta

import click

from nasion.daemon.cli.options import json_option
from nasion.daemon.cli.output import counted, print_json, print_lines, print_table
from nasion.daemon.cli.station_options import address_options, running_station
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import UnreachableError
from nasion.daemon.protocol.health import Health, PendingCheck, SinkHealth, SourceHealth

UNWELL = 1
NOT_RUNNING = 3
_HEADING = "source", "state", "results", "a second", "latency", "lag", "waiting", "stalled", "rejected", "skipped"


@click.command()
@address_options
@json_option
def status(address: Address, as_json: bool) -> None:
    """Show each part of a station, with rates, lag and drops.

    The exit status is 0 if all is well, 1 if there is a problem, and 3 if no station answers.
    """
    try:
        with running_station(address, "subscriber") as client:
            health = client.status()
    except UnreachableError as error:
        print_json({"problems": [str(error)]}) if as_json else print_lines([str(error)])
        raise click.exceptions.Exit(NOT_RUNNING) from None
    print_json(health) if as_json else _print(health)
    if health.problems:
        raise click.exceptions.Exit(UNWELL)


def _print(health: Health) -> None:
    up = timedelta(seconds=round(time.time() - health.started_at))
    events = f"events {health.oldest:,} to {health.head:,}" if health.head >= health.oldest else "no events"
    print_lines(
        [
            *([f"PROBLEM  {problem}" for problem in health.problems] or ["All is well."]),
            *(f"note     {alert.message}" for alert in health.alerts if alert.level == "notice"),
            "",
            f"bus      pid {health.pid}, up {up}, {counted(health.waiting_readers, 'subscriber')} waiting, "
            f"{counted(health.dropped_messages, 'message')} dropped, {counted(health.refused_keys, 'key')} refused",
            f"journal  {events}, {health.journal_bytes / 1e6:,.1f} MB, {health.free_bytes / 1e9:,.1f} GB free",
            f"gallery  {counted(health.people, 'person', 'people')}, "
            f"detection {health.methods.detection}, verification {health.methods.verification}",
            *(
                f"worker   pid {worker.pid} on {worker.host}, {counted(worker.scans, 'scan')}, "
                + ("idle" if worker.state == "ready" else f"{worker.state} for {worker.busy_s:.1f} s")
                for worker in health.workers
            ),
            *map(_sink_line, health.sinks),
            *(_check_line(source.source_id, source.check) for source in health.sources if source.check),
        ]
    )
    if health.sources:
        troubled = {alert.source_id for alert in health.alerts if alert.level == "problem"}
        click.echo()
        print_table([_HEADING, *(_row(source, source.source_id in troubled) for source in health.sources)])


def _sink_line(sink: SinkHealth) -> str:
    place = f"{counted(sink.behind, 'event')} and {sink.lag_s:.1f} s behind" if sink.behind else "up to date"
    counts = f"{sink.sent:,} sent, {sink.refused:,} refused"
    return f"sink     {sink.name} ({sink.kind}), {f'{place}, {counts}' if sink.connected else 'not running'}"


def _check_line(source_id: str, check: PendingCheck) -> str:
    return f"check    {source_id} expects {check.person} for another {max(check.ends_at - time.time(), 0):.0f} s"


def _row(source: SourceHealth, has_problem: bool) -> tuple[str, ...]:
    states = {"away": not source.connected, "problem": has_problem, "expecting": source.check, "ok": True}
    return (
        source.source_id,
        next(state for state, holds in states.items() if holds),
        f"{source.results:,}",
        f"{source.results_per_s:.1f}",
        "-" if source.median_latency_ms is None else f"{source.median_latency_ms:,.0f} ms",
        f"{source.lag_s:.1f} s",
        *(f"{count:,}" for count in (source.waiting, source.stalled, source.rejected, source.skipped)),
    )
