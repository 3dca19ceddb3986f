"""The limits on a file's size and complexity. Each is checked before the memory or time is spent."""

from dataclasses import dataclass

from nasion.drivers.formats.errors import ScanError


@dataclass(frozen=True)
class Limit:
    """The most of something that a file may hold, and what to tell the user whose file holds more."""

    most: int
    what: str
    remedy: str = "crop or thin the scan"

    def check(self, count: int) -> None:
        if count > self.most:
            raise ScanError(f"it is past the limit of {self.most:,} {self.what}; {self.remedy}")


FILE_BYTES = Limit(2**31 - 1, "bytes in a file")
UNPACKED_BYTES = Limit(2**30, "bytes when unpacked")
# Scans pack to a tenth or so. A file made to exhaust memory shows its ratio long before it reaches that size.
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
PICTURE_PIXELS = Limit(8192 * 8192, "pixels in a picture or texture", "save it smaller")
# Record3D's metadata holds a pose and a camera for each frame of a video. YAML is far slower to parse than JSON.
CAMERA_BYTES = Limit(2**24, "bytes in a camera file", "keep only the camera")
YAML_BYTES = Limit(2**18, "bytes in a YAML camera file", "keep only the camera")
MATERIAL_BYTES = Limit(2**20, "bytes in a material file", "export fewer materials")
HEADER_BYTES = Limit(2**20, "bytes in a header")


def check_unpacking(packed_bytes: int, unpacked_bytes: int) -> None:
    """Refuses packed data that grows too large, or too many times over."""
    UNPACKED_BYTES.check(unpacked_bytes)
    if unpacked_bytes > FREELY_UNPACKED_BYTES:
        PACKING_RATIO.check(unpacked_bytes // max(packed_bytes, 1))
