"""Finding drivers by name."""

from nasion.drivers.source import Source
from nasion.pipeline.support.plug_ins import load_plug_in

GROUP = "nasion.drivers"


def load_driver(name: str) -> type[Source]:
    """The `Source` class of the driver with this name."""
    driver: type[Source] = load_plug_in(GROUP, name, "driver")
    return driver
