"""A station's settings, read from TOML. Every key is typed, and an unknown one is refused."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from nasion.daemon.protocol.sittings import Shot
from nasion.daemon.protocol.wire import SOURCE_ID_PATTERN, Role, doc
from nasion.daemon.settings.dashboard import DashboardSettings
from nasion.daemon.settings.messages import in_plain_words
from nasion.daemon.settings.sinks import SinkEntry, load_sink
from nasion.daemon.storage.state_folder import StateFolder, default_state
from nasion.drivers.registry import load_driver
from nasion.drivers.source import SourceSettings
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE
from nasion.pipeline.methods import DETECTION, VERIFICATION

LARGEST_FILE_BYTES = 1 << 20
Typed = TypeVar("Typed")
# Common mistakes in a line of TOML, each with its advice.
_MISTAKES = {
    "[\u2018-\u201e]": "it has curly quotes, so type straight ones",
    r'"[^"]*\\': "a backslash between double quotes is an escape, so use single quotes",
    r"=\s*(True|False)\b": "true and false are in lower case",
    r"=\s*\d+,\d": "a number takes a decimal point, and no comma",
    r"=\s*(?!true|false)[A-Za-z/~.]": "text and paths go in quotes",
}


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the settings file."""


class RecognitionSettings(Table, frozen=True):
    """The `[recognition]` table: how faces are found and named."""

    detection: Annotated[str, doc("The method that finds faces")] = "default"
    verification: Annotated[str, doc("The method that compares faces")] = "default"
    false_accept_rate: Annotated[
        float, Meta(gt=0, le=0.1), doc("The share of strangers' scans that may be given a name")
    ] = FALSE_ACCEPT_RATE
    candidates: Annotated[int, Meta(ge=0, le=20), doc("How many of the most alike people a face lists")] = 3

    def __post_init__(self) -> None:
        for registry, name in (DETECTION, self.detection), (VERIFICATION, self.verification):
            if name not in registry:
                choices = ", ".join(registry.names())
                raise ValueError(f"there is no {registry.purpose} method {name!r}; choose from: {choices}")


class JournalSettings(Table, frozen=True):
    """The `[journal]` table: how long events and recent scans are kept."""

    keep_days: Annotated[float, Meta(gt=0, le=36500), doc("Older events are deleted")] = 30.0
    keep_events: Annotated[int, Meta(ge=1, le=2**53), doc("The most events that are kept")] = 10_000_000
    keep_pictures_minutes: Annotated[
        float, Meta(ge=0, le=10080), doc("How long a scan can be looked at and enrolled from. 0 keeps none")
    ] = 15.0
    keep_free_mb: Annotated[int, Meta(ge=0, le=2**40), doc("No scan is taken while the disk has less free")] = 100


class WorkerSettings(Table, frozen=True):
    """The `[workers]` table."""

    count: Annotated[int, Meta(ge=0, le=256), doc("How many workers `nasion run` starts")] = field(
        default_factory=lambda: min(len(os.sched_getaffinity(0)), 2)
    )
    timeout_s: Annotated[float, Meta(ge=0.1, le=3600), doc("The longest that a worker may spend on one scan")] = 60.0


class SourceEntry(Struct, frozen=True):
    """One configured source. In a file, its table holds `driver` beside that driver's own keys."""

    driver: str
    settings: SourceSettings


class Settings(Table, frozen=True):
    """Everything that a settings file can say."""

    state: Annotated[Path, doc("The folder that holds all that the station keeps")] = field(
        default_factory=default_state
    )
    gallery: Annotated[Path | None, doc("The gallery's folder, if it is not in the state folder")] = None
    pictures: Annotated[bool, doc("False names by shape alone, and never reads or keeps a picture")] = True
    recognition: RecognitionSettings = RecognitionSettings()
    journal: JournalSettings = JournalSettings()
    workers: WorkerSettings = field(default_factory=WorkerSettings)
    dashboard: DashboardSettings = DashboardSettings()
    listen: Annotated[dict[Role, str], doc("For each role, the TCP address at which other hosts may connect")] = {}
    sources: Annotated[dict[str, SourceEntry], doc("The scanners, by name")] = {}
    sinks: Annotated[dict[str, SinkEntry], doc("Where events are sent, by name")] = {}
    shots: Annotated[tuple[Shot, ...], doc("The scans that a sitting asks of each participant")] = ()

    def __post_init__(self) -> None:
        for role, address in self.listen.items():
            if not re.fullmatch(r"tcp://.+:\d{1,5}", address):
                raise ValueError(f"{address!r} is not an address such as tcp://0.0.0.0:7501 - at `listen.{role}`")
        for name, count in Counter(shot.name for shot in self.shots).items():
            if count > 1:
                raise ValueError(f"{count} shots are named {name!r}, and each needs a name of its own - at `shots`")

    @property
    def folder(self) -> StateFolder:
        return StateFolder(self.state)


def load_settings(
    file: Path | None = None, state: Path | None = None, gallery: Path | None = None, watch: Iterable[Path] = ()
) -> Settings:
    """Read `file`, or else the state folder's `settings.toml`. The other arguments override it or add to it."""
    if file is None and (own := StateFolder(state or default_state()).settings).exists():
        file = own
    settings = Settings() if file is None else _read(file)
    state = (state or settings.state).absolute()
    gallery = gallery or settings.gallery
    sources = dict(settings.sources)
    for folder in dict.fromkeys(Path(os.path.abspath(folder)) for folder in watch):  # noqa: PTH100
        if all(getattr(entry.settings, "folder", None) != folder for entry in sources.values()):
            sources[_name_for(folder, sources)] = source_entry({"driver": "watch", "folder": str(folder)}, folder)
    if not settings.pictures:
        sources = {name: _without_pictures(entry) for name, entry in sources.items()}
    return replace(settings, state=state, gallery=gallery and gallery.absolute(), sources=sources)


def table_of(settings: Settings) -> dict[str, Any]:
    """Every setting, as a file would give it. `settings_from_table` is the inverse."""
    table = msgspec.to_builtins(settings, enc_hook=lambda path: str(path.absolute()))
    for entry in [*table["sources"].values(), *table["sinks"].values()]:
        entry.update(entry.pop("settings"))
    return dict(table)


def source_entry(table: dict[str, Any], base: Path) -> SourceEntry:
    """A source from its table. Relative paths are taken from `base`."""
    own = dict(table)
    if not isinstance(driver := own.pop("driver", None), str):
        raise NasionError('it needs a driver, such as driver = "watch"')
    return SourceEntry(driver, _typed(own, load_driver(driver).Settings, base))


def _sink_entry(table: dict[str, Any], base: Path) -> SinkEntry:
    own = dict(table)
    if not isinstance(kind := own.pop("kind", None), str):
        raise NasionError('it needs a kind, such as kind = "webhook"')
    return SinkEntry(kind, _typed(own, load_sink(kind).Settings, base))


def _read(file: Path) -> Settings:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(LARGEST_FILE_BYTES + 1)
        if len(text) > LARGEST_FILE_BYTES:
            raise NasionError(f"a settings file holds at most {LARGEST_FILE_BYTES >> 20} MB")
        return settings_from_table(tomllib.loads(text), file.absolute().parent)
    except OSError as error:
        raise NasionError(f"{file}: {error.strerror}") from error
    except UnicodeError as error:
        raise NasionError(f"{file}: not UTF-8 text, which TOML has to be; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise NasionError(f"{file}: not valid TOML: {error}{_advice_on_line(text, str(error))}") from error
    except NasionError as error:
        raise NasionError(f"{file}: {error}") from error


def _advice_on_line(text: str, error: str) -> str:
    place = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return next((f"; {advice}" for pattern, advice in _MISTAKES.items() if re.search(pattern, line)), "")


def settings_from_table(table: dict[str, Any], base: Path = Path()) -> Settings:
    """The settings that a file's table gives. Relative paths are taken from `base`."""
    sources = _entries(table.pop("sources", {}), "source", source_entry, base)
    sinks = _entries(table.pop("sinks", {}), "sink", _sink_entry, base)
    settings = _typed(table, Settings, base)
    if not settings.pictures:
        sources = {name: _without_pictures(entry) for name, entry in sources.items()}
    return replace(settings, sources=sources, sinks=sinks)


def _entries(tables: Any, noun: str, read: Callable[[dict[str, Any], Path], Typed], base: Path) -> dict[str, Typed]:
    """The sources or the sinks, each of which is a named table whose keys depend on its driver or kind."""
    if not isinstance(tables, dict) or not all(isinstance(own, dict) for own in tables.values()):
        raise NasionError(f"each {noun} is a table of its own, headed [{noun}s.NAME]")
    entries = {}
    for name, own in tables.items():
        try:
            if not re.match(SOURCE_ID_PATTERN, name):
                raise NasionError(f"a {noun}'s name is up to 64 letters, digits, dots, dashes and underscores")
            entries[name] = read(own, base)
        except NasionError as error:
            raise NasionError(f"{noun} {name!r}: {error}") from error
    return entries


def _without_pictures(entry: SourceEntry) -> SourceEntry:
    return replace(entry, settings=replace(entry.settings, pictures=False))


def _typed(table: dict[str, Any], kind: type[Typed], base: Path) -> Typed:
    def path(wanted: type, text: object) -> Path:
        if wanted is not Path or not isinstance(text, str) or not text or "\0" in text:
            raise TypeError("Expected a path in quotes")
        return base / os.path.expanduser(text)  # noqa: PTH111

    try:
        return msgspec.convert(table, kind, dec_hook=path)
    except msgspec.ValidationError as error:
        raise NasionError(in_plain_words(error, kind, "setting")) from error


def _name_for(folder: Path, taken: dict[str, SourceEntry]) -> str:
    """A watched folder's source is named after it."""
    stem = name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.name).strip("-.")[:56] or "folder"
    count = 1
    while name in taken:
        count += 1
        name = f"{stem}-{count}"
    return name
