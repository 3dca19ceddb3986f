"""The units and views that a scan can be in. Cheap to import."""

from nasion.pipeline.errors import NasionError

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
UNITS = ("auto", *MM_PER_UNIT)
# The way the scanner looked, likeliest first: a face that points to +z was seen looking down -z.
DIRECTIONS = ("-z", "+y", "+z", "-y", "-x", "+x")
VIEWS = ("auto", *DIRECTIONS, "all")


def mm_per_unit(units: str | float) -> float:
    """The length of one unit in millimetres. `units` is a name such as "cm", or that length as a number or as text."""
    try:
        length = MM_PER_UNIT.get(str(units)) or float(units)
    except (TypeError, ValueError):
        length = 0
    if not 1e-9 <= length <= 1e9:
        raise NasionError(
            f"the units must be one of {', '.join(UNITS)}, or the millimetres in one unit, such as 0.25, "
            f"not {units!r:.40}"
        )
    return length
