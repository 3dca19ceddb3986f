"""Loading the drivers, methods and sinks that installed packages name in their entry points."""

from importlib.metadata import entry_points
from typing import Any

from nasion.pipeline.errors import NasionError


def plug_in_names(group: str) -> list[str]:
    """The names that installed packages give in an entry-point group."""
    return sorted(entry_points(group=group).names)


def load_plug_in(group: str, name: str, noun: str) -> Any:
    """The object behind an entry point. `noun` is what messages call it, such as "driver"."""
    for entry in entry_points(group=group, name=name):
        try:
            return entry.load()
        except ImportError as error:
            raise NasionError(f"the {noun} {name!r} cannot be loaded: {error}") from error
    raise NasionError(f"there is no {noun} {name!r}; installed are: {', '.join(plug_in_names(group))}")
