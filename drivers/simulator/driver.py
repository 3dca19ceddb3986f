"""The driver `simulate`: the virtual scanner as a source."""

import time
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from nasion.drivers.capture import Capture, Content
from nasion.drivers.simulator.sensor_names import SensorName
from nasion.drivers.source import Source, SourceSettings

Headcount = Annotated[int, Meta(ge=0, le=49_999)]
Seconds = Annotated[float, Meta(ge=0, le=86_400)]


class SimulateSettings(SourceSettings, frozen=True, kw_only=True):
    """The settings of a source with `driver = "simulate"`."""

    people: Annotated[Headcount, Meta(description="How many people come, named sim-01 and so on")] = 5
    strangers: Annotated[Headcount, Meta(description="How many others come, named stranger-01 and so on")] = 3
    sensor: Annotated[SensorName, Meta(description="The kind of scanner")] = "laser"
    rate: Annotated[float, Meta(ge=0, le=1000, description="Frames a second; 0 is as fast as they are taken")] = 1.0
    stay_s: Annotated[Seconds, Meta(description="Above 0 makes a stream, on which each visitor stays this long")] = 0.0
    away_s: Annotated[Seconds, Meta(description="How long a stream is empty between visitors")] = 2.0
    loop: Annotated[int, Meta(ge=0, le=1000, description="Render this many frames first, and then repeat them")] = 0
    count: Annotated[int, Meta(ge=0, description="End after this many frames; 0 is never")] = 0
    seed: Annotated[int, Meta(ge=0, description="Picks the poses, expressions and noise")] = 0
    heads: Annotated[Path | None, Meta(description="A folder of ICT-FaceKit arrays to draw people from")] = None

    def __post_init__(self) -> None:
        if not self.people + self.strangers:
            raise ValueError("`people` and `strangers` cannot both be 0")
        if self.stay_s and not self.rate:
            raise ValueError("a stream needs a `rate` above 0")
        if 0 < self.rate < 1e-5:
            raise ValueError("`rate` is 0, or at least 0.00001")


class Simulate(Source):
    """A source of simulated visitors. A capture's name says who is really there: `sim-03/17` or `nobody/19`."""

    Settings = SimulateSettings

    def __init__(self, settings: SimulateSettings, folder: Path) -> None:
        # The simulator compiles a kernel, which every command that only reads the settings would wait for.
        from nasion.drivers.simulator.visits import Visits

        super().__init__(settings, folder)
        self.settings = settings
        self.policy = "latest" if settings.stay_s else "every"
        self.visits = Visits(settings.people, settings.strangers, settings.sensor, settings.seed, settings.heads)
        self._period_s = 1 / settings.rate if settings.rate else 0.0
        self._loop: list[tuple[str, Content]] = []
        self._number = 0
        self._due: float | None = None

    def take(self, timeout_s: float) -> Capture | None:
        settings = self.settings
        deadline = time.monotonic() + timeout_s
        if 0 < settings.count <= self._number:
            raise EOFError
        while len(self._loop) < settings.loop:
            self._loop.append(self._render(len(self._loop)))
            if time.monotonic() >= deadline:
                return None
        now = time.monotonic()
        due = now if self._due is None else self._due
        time.sleep(max(min(due, deadline) - now, 0))
        if due > max(deadline, now):
            return None
        dropped = 0
        if self.policy == "latest":
            # Like a camera, a stream does not wait: the frames that there was no time for are lost.
            dropped = max(int((now - due) / self._period_s), 0)
            dropped = min(dropped, settings.count - self._number - 1) if settings.count else dropped
            due += dropped * self._period_s
        else:
            due = max(due, now - self._period_s)
        number = self._number + dropped
        captured_at = time.time()
        self._number = number + 1
        self._due = due + self._period_s
        who, content = self._loop[number % settings.loop] if settings.loop else self._render(number)
        tracked = self.policy == "latest"
        return Capture(content, f"{who}/{number + 1}", captured_at=captured_at, tracked=tracked, dropped=dropped)

    def _render(self, number: int) -> tuple[str, Content]:
        from nasion.drivers.simulator.visits import name_of

        visit = number
        since_s = 0.0
        present = True
        if self.settings.stay_s:
            staying = max(round(self.settings.stay_s * self.settings.rate), 1)
            visit, frame = divmod(number, staying + round(self.settings.away_s * self.settings.rate))
            since_s = frame * self._period_s
            present = frame < staying
        who = name_of(self.visits.visitor(visit)) if present else "nobody"
        return who, self.visits.scan(visit, since_s, present)
