"""How much a file may ask of the reader. Each is checked before the memory or time is spent."""

from dataclasses import dataclass

from nasion.drivers.formats.errors import ScanError


@dataclass(frozen=True)
class Limit:
    most: int
    what: str

    def check(self, count: int) -> None:
        if count > self.most:
            raise ScanError(f"it is past the limit of {self.most:,} {self.what}; crop or thin the scan")


FILE_BYTES = Limit(2**31 - 1, "bytes in a file")
UNPACKED_BYTES = Limit(2**30, "bytes when unpacked")
# Scans pack to a tenth or so. A bomb shows its ratio early, long before it reaches the limit on size.
PACKING_RATIO = Limit(100, "unpacked bytes for each packed byte")
FREELY_UNPACKED_BYTES = 2**26
POINTS = Limit(20_000_000, "points")
TRIANGLES = Limit(20_000_000, "triangles")
NUMBERS = Limit(200_000_000, "numbers in a text file")
CUTTING_STEPS = Limit(100_000_000, "steps to cut concave polygons into triangles")
NESTING = Limit(100, "levels of nesting")
WORDS = Limit(400_000, "names and brackets")
NODES = Limit(200_000, "nodes once every reuse is expanded")
PIXELS = Limit(4096 * 4096, "pixels in a depth image")
CAMERA_BYTES = Limit(2**20, "bytes in a camera file")
HEADER_BYTES = Limit(2**20, "bytes in a header")
