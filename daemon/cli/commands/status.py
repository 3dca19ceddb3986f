"""`nasion status`."""

import time
from datetime import timedelta

import click

from nasion.daemon.cli.options import json_option
from nasion.daemon.cli.output import counted, print_json, print_lines, print_table
from nasion.daemon.cli.station_options import address_options, running_station
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import UnreachableError
from nasion.daemon.protocol.health import Health, SourceHealth

UNWELL, NOT_RUNNING = 1, 3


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
            "",
            f"bus      pid {health.pid}, up {up}, {counted(health.waiting_readers, 'subscriber')} waiting, "
            f"{counted(health.dropped_messages, 'message')} dropped, {counted(health.refused_keys, 'key')} refused",
            f"journal  {events}, {health.journal_bytes / 1e6:,.1f} MB, {health.free_bytes / 1e9:,.1f} GB free",
            f"gallery  {counted(health.people, 'person', 'people')}, "
            f"detection {health.methods.detection}, verification {health.methods.verification}",
            *(
                f"worker   pid {worker.pid} on {worker.host}, {counted(worker.scans, 'scan')}, "
                + (f"busy for {worker.busy_s:.1f} s" if worker.busy_s else "idle")
                for worker in health.workers
            ),
        ]
    )
    if health.sources:
        heading = (
            "source",
            "state",
            "results",
            "a second",
            "latency",
            "lag",
            "waiting",
            "stalled",
            "rejected",
            "skipped",
        )
        click.echo()
        print_table([heading, *map(_row, health.sources)])


def _row(source: SourceHealth) -> tuple[str, ...]:
    state = (
        "away" if not source.connected else "problem" if source.problem else "expecting" if source.expecting else "ok"
    )
    latency = "-" if source.median_latency_ms is None else f"{source.median_latency_ms:,.0f} ms"
    counts = (f"{count:,}" for count in (source.waiting, source.stalled, source.rejected, source.skipped))
    rate, lag = f"{source.results_per_s:.1f}", f"{source.lag_s:.1f} s"
    return source.source_id, state, f"{source.results:,}", rate, latency, lag, *counts
