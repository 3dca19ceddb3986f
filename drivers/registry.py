"""Finding drivers by name."""

from importlib.metadata import entry_points

from nasion.drivers.source import Source
from nasion.pipeline.errors import NasionError

GROUP = "nasion.drivers"


def driver_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load_driver(name: str) -> type[Source]:
    for entry in entry_points(group=GROUP, name=name):
        try:
            driver: type[Source] = entry.load()
        except ImportError as error:
            raise NasionError(f"the driver {name!r} cannot be loaded: {error}") from error
        return driver
    raise NasionError(f"there is no driver {name!r}; installed are: {', '.join(driver_names())}")
