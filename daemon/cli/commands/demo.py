"""`nasion demo`."""

import itertools
import math
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nasion.daemon.cli import options
from nasion.daemon.cli.commands import station
from nasion.daemon.cli.output import counted, print_lines
from nasion.daemon.client.connection import Client
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.launch import interrupt_on_signals, launched, throwaway_state
from nasion.daemon.runtime.logs import start_logging
from nasion.daemon.runtime.process import Stop
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.state_folder import private_folder
from nasion.drivers.simulator.driver import Simulate, SimulateSettings
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import printable

if TYPE_CHECKING:
    from nasion.daemon.demo import DemoVisit

_ROW = "{:<10}{:<15}{:<26}{:>7}{:>8}{:>9}"
_HEADING = _ROW.format("time", "who came", "the station says", "score", "needed", "work")


@click.command()
@click.option("--scans", type=click.IntRange(1), metavar="N", help="Stop after this many visits.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), metavar="S", help="Stop scanning after this long.")
@click.option("--camera", is_flag=True, help="A depth camera's stream, with tracking, in place of a laser scanner.")
@click.option("--people", type=click.IntRange(0, 100), default=5, show_default=True, help="How many are enrolled.")
@click.option("--strangers", type=click.IntRange(1, 1000), default=3, show_default=True, help="How many are not.")
@click.option("--rate", type=click.FloatRange(0.01, 100), help="Scans a second.  [default: 1, or 5 with --camera]")
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks poses, expressions and noise.")
@click.option("--state", type=options.FOLDER, help="Keep the station in this new folder.  [default: thrown away]")
@station.dashboard_options
@click.option("--no-dashboard", is_flag=True, help="Serve no dashboard.")
def demo(
    scans: int | None,
    seconds: float | None,
    camera: bool,
    people: int,
    strangers: int,
    rate: float | None,
    seed: int,
    state: Path | None,
    listen: str | None,
    port: int | None,
    no_dashboard: bool,
) -> None:
    """Run a simulated station with enrolled people and strangers, until Ctrl-C."""
    if math.isnan(rate or 0) or math.isnan(seconds or 0):
        raise click.UsageError("--rate and --seconds take numbers")
    simulated = SimulateSettings(
        people=people,
        strangers=strangers,
        sensor="depth-camera" if camera else "laser",
        rate=rate or (5 if camera else 1),
        stay_s=4 if camera else 0,
        count=0 if camera else scans or 0,
        seed=seed,
    )
    start_logging("demo", quiet=True)
    stop, tally = Stop(), _Tally()
    interrupt_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = _claim(state) if state else stack.enter_context(throwaway_state("demo"))
        settings = station.with_dashboard_at(Settings(state=folder), listen, port, not no_dashboard)
        print_lines([f"Starting a station in {folder}. The first run compiles its detector, which takes a moment."])
        address = stack.enter_context(launched(settings, dashboard=True, wait=False))
        # Imported only now, so that the simulator compiles on one core while the station does on another.
        from nasion.daemon.demo import enrol_everyone, scanning, visits

        client, source = stack.enter_context(Client(address)), Simulate(simulated, folder)
        tally.enrolled = enrol_everyone(client, source)
        print_lines([f"Enrolled {', '.join(tally.enrolled) or 'nobody'}. Strangers come too. Ctrl-C stops.", ""])
        click.secho(_HEADING, bold=True)
        follower = JournalFollower.from_now(client)
        deadline = time.monotonic() + (seconds or math.inf)
        stack.enter_context(scanning(address, source, stop))
        for visit in itertools.islice(visits(client, source, follower, deadline), scans):
            tally.show(visit)
    # The demo may have stopped because its terminal was closed.
    with suppress(OSError):
        print_lines(["", tally.summary()])


def _claim(state: Path) -> Path:
    """Take a folder for the demo, unless a real station uses it: simulated people must stay out of its gallery."""
    mark = state / "demo"
    if state.is_dir() and any(state.iterdir()) and not mark.exists():
        raise NasionError(f"{state} is in use for something else: give the demo a new or empty folder")
    private_folder(state)
    mark.touch()
    return state.absolute()


class _Tally:
    """Prints each visit, and counts how many were named."""

    def __init__(self) -> None:
        self.enrolled: list[str] = []
        self._known = self._recognised = self._strangers = self._named_strangers = 0

    def show(self, visit: "DemoVisit") -> None:
        identity = visit.face.identity if visit.face else None
        if visit.visitor in self.enrolled:
            self._known, self._recognised = self._known + 1, self._recognised + (visit.named == visit.visitor)
        else:
            self._strangers, self._named_strangers = self._strangers + 1, self._named_strangers + bool(visit.named)
        says = f"recognised {visit.named}" if visit.named else identity.decision if identity else "no face"
        numbers = ["", ""]
        if identity and identity.candidates and identity.threshold is not None:
            numbers = [f"{identity.candidates[0].score:.1f}", f"{identity.threshold:.1f}"]
        row = _ROW.format(
            time.strftime("%H:%M:%S"), visit.visitor, printable(says), *numbers, f"{visit.work_ms:.0f} ms"
        )
        click.secho(row, fg="green" if visit.named else "yellow")

    def summary(self) -> str:
        return (
            f"Enrolled people were recognised on {self._recognised} of {counted(self._known, 'visit')}. "
            f"Strangers got a name on {self._named_strangers} of {self._strangers}."
        )
