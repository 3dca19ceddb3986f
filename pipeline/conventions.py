"""The units and views that a scan can be in. Cheap to import."""

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
UNITS = ("auto", *MM_PER_UNIT)
# The way the scanner looked, likeliest first: a face that points to +z was seen looking down -z.
DIRECTIONS = ("-z", "+y", "+z", "-y", "-x", "+x")
VIEWS = ("auto", *DIRECTIONS, "all")
