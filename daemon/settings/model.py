"""A station's settings, read from TOML. Every key is typed, and an unknown one is refused."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from nasion.daemon.protocol.wire import SOURCE_ID_PATTERN, Role
from nasion.daemon.settings.dashboard import DashboardSettings
from nasion.daemon.settings.messages import in_plain_words
from nasion.daemon.storage.state_folder import StateFolder, default_state
from nasion.drivers.registry import load_driver
from nasion.drivers.source import SourceSettings
from nasion.pipeline.calibration import DETECTORS, VERIFIERS
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE

LARGEST_FILE_BYTES = 1 << 20
Typed = TypeVar("Typed")
_SLIPS = {
    "[\u2018-\u201e]": "it has curly quotes, so type straight ones",
    r'"[^"]*\\': "a backslash between double quotes is an escape, so use single quotes",
    r"=\s*(True|False)\b": "true and false are in lower case",
    r"=\s*\d+,\d": "a number takes a decimal point, and no comma",
    r"=\s*(?!true|false)[A-Za-z/~.]": "text and paths go in quotes",
}


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class RecognitionSettings(Table, frozen=True):
    detection: Literal[DETECTORS] = "default"  # type: ignore[valid-type]
    verification: Literal[VERIFIERS] = "default"  # type: ignore[valid-type]
    false_accept_rate: Annotated[float, Meta(gt=0, le=0.1)] = FALSE_ACCEPT_RATE
    candidates: Annotated[int, Meta(ge=0, le=20)] = 3


class JournalSettings(Table, frozen=True):
    keep_days: Annotated[float, Meta(gt=0, le=36500)] = 30.0
    keep_events: Annotated[int, Meta(ge=1, le=2**53)] = 10_000_000
    keep_pictures_minutes: Annotated[float, Meta(ge=0, le=10080)] = 15.0
    keep_free_mb: Annotated[int, Meta(ge=0, le=2**40)] = 100


class WorkerSettings(Table, frozen=True):
    count: Annotated[int, Meta(ge=0, le=256)] = field(default_factory=lambda: min(len(os.sched_getaffinity(0)), 2))
    timeout_s: Annotated[float, Meta(ge=0.1, le=3600)] = 60.0


class SourceEntry(Struct, frozen=True):
    driver: str
    settings: SourceSettings


class Settings(Table, frozen=True):
    """In a file, a source's table holds `driver` beside that driver's own keys."""

    state: Path = field(default_factory=default_state)
    gallery: Path | None = None
    recognition: RecognitionSettings = RecognitionSettings()
    journal: JournalSettings = JournalSettings()
    workers: WorkerSettings = field(default_factory=WorkerSettings)
    dashboard: DashboardSettings = DashboardSettings()
    listen: dict[Role, str] = {}
    sources: dict[str, SourceEntry] = {}

    def __post_init__(self) -> None:
        for role, address in self.listen.items():
            if not re.fullmatch(r"tcp://.+:\d{1,5}", address):
                raise ValueError(f"{address!r} is not an address such as tcp://0.0.0.0:7501 - at `listen.{role}`")

    @property
    def folder(self) -> StateFolder:
        return StateFolder(self.state)


def load_settings(
    file: Path | None = None, state: Path | None = None, gallery: Path | None = None, watch: Iterable[Path] = ()
) -> Settings:
    """The file's settings, else those of the state folder's `settings.toml`, under what the command line gave."""
    if file is None and (own := StateFolder(state or default_state()).settings).exists():
        file = own
    settings = Settings() if file is None else _read(file)
    state, gallery = (state or settings.state).absolute(), gallery or settings.gallery
    sources = dict(settings.sources)
    for folder in dict.fromkeys(Path(os.path.abspath(folder)) for folder in watch):  # noqa: PTH100
        if all(getattr(entry.settings, "folder", None) != folder for entry in sources.values()):
            sources[_name_for(folder, sources)] = source_entry({"driver": "watch", "folder": str(folder)}, folder)
    return replace(settings, state=state, gallery=gallery and gallery.absolute(), sources=sources)


def table_of(settings: Settings) -> dict[str, Any]:
    """Every setting, as a file would give it. `settings_from_table` is the way back."""
    table = msgspec.to_builtins(settings, enc_hook=lambda path: str(path.absolute()))
    table["sources"] = {name: {"driver": own["driver"], **own["settings"]} for name, own in table["sources"].items()}
    return dict(table)


def source_entry(table: dict[str, Any], base: Path) -> SourceEntry:
    """A source from its table. Relative paths are taken from `base`."""
    own = dict(table)
    if not isinstance(driver := own.pop("driver", None), str):
        raise NasionError('it needs a driver, such as driver = "watch"')
    return SourceEntry(driver, _typed(own, load_driver(driver).Settings, base))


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
    return next((f"; {advice}" for slip, advice in _SLIPS.items() if re.search(slip, line)), "")


def settings_from_table(table: dict[str, Any], base: Path = Path()) -> Settings:
    tables = table.pop("sources", {})
    if not isinstance(tables, dict) or not all(isinstance(own, dict) for own in tables.values()):
        raise NasionError("each source is a table of its own, headed [sources.NAME]")
    sources = {}
    for name, own in tables.items():
        try:
            if not re.match(SOURCE_ID_PATTERN, name):
                raise NasionError("a source's name is up to 64 letters, digits, dots, dashes and underscores")
            sources[name] = source_entry(own, base)
        except NasionError as error:
            raise NasionError(f"source {name!r}: {error}") from error
    return replace(_typed(table, Settings, base), sources=sources)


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
