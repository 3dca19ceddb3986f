"""`nasion run`, and its parts as commands of their own."""

import json
from pathlib import Path

import click
from msgspec.structs import replace

from nasion.daemon.cli.options import FILE, FOLDER, gallery_option, together
from nasion.daemon.cli.station_options import key_option
from nasion.daemon.client.address import Address
from nasion.daemon.runtime.logs import start_logging
from nasion.daemon.settings.model import Settings, load_settings, table_of
from nasion.pipeline.errors import NasionError

config_option = click.option("--config", type=FILE, help="The settings file.  [default: settings.toml in --state]")
# Without a default of its own, so that the settings file can give one.
state_option = click.option("--state", type=FOLDER, help="The station's folder.  [default: $XDG_STATE_HOME/nasion]")
watch_option = click.option("--watch", type=FOLDER, multiple=True, help="A folder that scans are exported to.")
dashboard_options = together(
    click.option("--listen", metavar="HOST[:PORT]", help="Serve the dashboard on this address, with TLS."),
    click.option(
        "--port", type=click.IntRange(1, 65535), help="The dashboard's port.  [default: 8420, or the next free]"
    ),
)


def with_dashboard_at(settings: Settings, listen: str | None, port: int | None, enabled: bool = True) -> Settings:
    own = settings.dashboard
    try:
        return replace(settings, dashboard=replace(own.at(listen, port), enabled=own.enabled and enabled))
    except ValueError as error:
        raise NasionError(f"--listen: {error}") from error


@click.command()
@config_option
@watch_option
@state_option
@gallery_option
@dashboard_options
@click.option("--no-dashboard", is_flag=True, help="Serve no dashboard.")
@click.option("--check", is_flag=True, help="Print the settings that would be used, and stop.")
def run(
    config: Path | None,
    watch: tuple[Path, ...],
    state: Path | None,
    gallery: Path | None,
    listen: str | None,
    port: int | None,
    no_dashboard: bool,
    check: bool,
) -> None:
    """Run a whole station: the bus, its sources, workers and the dashboard."""
    settings = with_dashboard_at(load_settings(config, state, gallery, watch), listen, port, not no_dashboard)
    if check:
        click.echo(json.dumps(table_of(settings), indent=2))
        return
    from nasion.daemon.launch import run_station

    start_logging("run")
    run_station(settings)


@click.command()
@config_option
@state_option
@gallery_option
def bus(config: Path | None, state: Path | None, gallery: Path | None) -> None:
    """Run the bus alone. It holds the journal and the gallery, and every other part connects to it."""
    from nasion.daemon.bus.server import serve
    from nasion.daemon.launch import LOCK_PATIENCE_S

    settings = load_settings(config, state, gallery)
    start_logging("bus")
    with settings.folder.locked(LOCK_PATIENCE_S):
        serve(settings)


@click.command()
@click.argument("names", nargs=-1, metavar="[SOURCE]...")
@config_option
@watch_option
@state_option
@key_option
def acquire(
    names: tuple[str, ...], config: Path | None, watch: tuple[Path, ...], state: Path | None, key: Path | None
) -> None:
    """Run sources alone: those named, or all that the settings and --watch give."""
    from nasion.daemon.acquire import acquire as run_sources

    settings = load_settings(config, state, watch=watch)
    if missing := [name for name in names if name not in settings.sources]:
        raise NasionError(
            f"the settings have no source {missing[0]}; they have: {', '.join(settings.sources) or 'none'}"
        )
    if not settings.sources:
        raise NasionError("there is no source to run: give --watch, or a settings file with a [sources.NAME] table")
    start_logging("acquire")
    sources = {name: settings.sources[name] for name in names or settings.sources}
    run_sources(sources, settings.folder, Address(settings.state, key))


@click.command()
@click.argument("name")
@config_option
@state_option
def sink(name: str, config: Path | None, state: Path | None) -> None:
    """Run one sink alone: the one that the settings give as [sinks.NAME]."""
    from nasion.daemon.sinks.runner import run_sink

    settings = load_settings(config, state)
    if name not in settings.sinks:
        raise NasionError(f"the settings have no sink {name}; they have: {', '.join(settings.sinks) or 'none'}")
    start_logging("sink")
    run_sink(name, settings)


@click.command()
@config_option
@state_option
@key_option
@click.option("--processes", type=click.IntRange(1, 256), default=1, show_default=True, help="Each uses one core.")
def worker(config: Path | None, state: Path | None, key: Path | None, processes: int) -> None:
    """Run workers alone. They take their methods from the bus."""
    from nasion.daemon.launch import run_workers

    settings = load_settings(config, state)
    start_logging("worker")
    run_workers(settings, Address(settings.state, key), processes)
