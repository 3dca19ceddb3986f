"""A camera file's text as fields by name, from JSON, YAML, OpenCV's XML, RealSense Viewer's CSV or a bare matrix."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from nasion.drivers.formats.errors import IncompleteScanError, ScanError
from nasion.drivers.formats.parsing import limits

Fields = dict[str, Any]
# Names a field that was given twice. That is a fault only if the file turns out to be a camera file.
CONFLICT = "given twice"

# Other programs' names for each field, in lower case and without marks.
_SYNONYMS = {
    "cx": "ppx",
    "cy": "ppy",
    "width": "w imagewidth resolutionx",
    "height": "h imageheight resolutiony",
    "depth_width": "dw",
    "depth_height": "dh",
    "camera_matrix": "k mtx intrinsicmatrix",
    "projection_matrix": "p",
    "distortion_coefficients": "d dist distcoeffs distcoeff distortioncoeffs coeffs",
    "distortion_model": "distorsion",
    "mm_per_unit": "",
    "depth_scale": "depthunits",
    "depth": "depthcamera depthintrinsics",
    "colour": "color rgb colorcamera colourcamera rgbcamera colorintrinsics rgbintrinsics",
    "infrared": "ir ircamera infraredcamera irintrinsics",
    "from_depth": "depthtocolor extrinsics",
}
_FIELD_NAMES = {other: name for name, others in _SYNONYMS.items() for other in (name.replace("_", ""), *others.split())}
_DEEPEST = 4


@lru_cache(4)
def fields_of(title: str, content: bytes) -> Fields:
    """The fields of a camera file, under one name each. `title` is what messages call the file."""
    limits.CAMERA_BYTES.check(len(content))
    text = content.decode(json.detect_encoding(content), errors="replace").strip()
    if not text:
        raise IncompleteScanError(f"{title} is empty; export or copy it again")
    if len(text) < 1024 and re.fullmatch(r"[-+\d.eE\s,\[\]]+", text) and len(re.findall(r"[^\s,\[\]]+", text)) == 9:
        return {"camera_matrix": text}
    if text.startswith(("{", "[")):
        found = _json(title, text)
    elif text.startswith("<"):
        found = _xml(title, text)
    elif re.search(r'(?im)^"?(fx|frame info:\s*)"?[,;\t]|^frame info:', text[:4096]):
        found = _named(_csv_rows(text))
    else:
        found = _yaml(title, text)
    return found if isinstance(found, dict) else {}


def _named(pairs: Iterable[tuple[Any, Any]]) -> Fields:
    fields: Fields = {}
    for written, value in pairs:
        key = re.sub("[ -]", "_", str(written).strip().lower())
        key = _FIELD_NAMES.get(key.replace("_", ""), key)
        if fields.setdefault(key, value) is not value and fields[key] != value:
            fields[CONFLICT] = key
    return fields


def _json(title: str, text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_named)
    except (ValueError, RecursionError) as error:
        kind = ScanError if "}" in text[-16:] else IncompleteScanError
        raise kind(f"{title} is not whole, valid JSON ({error}); export it again") from error


def _xml(title: str, text: str) -> Any:
    from xml.etree import ElementTree

    def value_of(element: ElementTree.Element, depth: int) -> Any:
        if not len(element) or depth > _DEEPEST:
            return (element.text or "").strip()
        return _named({child.tag: value_of(child, depth + 1) for child in element}.items())

    try:
        return value_of(ElementTree.fromstring(text), 0)
    except (ElementTree.ParseError, ValueError) as error:
        raise IncompleteScanError(f"{title} is not whole, valid XML ({error}); export it again") from error


def _csv_rows(text: str) -> list[tuple[str, str]]:
    rows = re.findall(r'(?m)^"?([^,;\t"\n]+)"?[,;\t]\s*?"?([^;\t"\r\n]*)', text.replace("\r", "\n"))
    # A further column is dropped, unless it may be the decimals of a number with a decimal comma.
    return [(key, re.sub(r",(?!\d).*", "", value).strip()) for key, value in rows]


def _yaml(title: str, text: str) -> Any:
    import yaml

    class Loader(yaml.BaseLoader):
        """Builds only text, lists and dictionaries, and so passes over tags such as OpenCV's `!!opencv-matrix`."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            pairs = [(key.value, self.construct_object(value, deep)) for key, value in node.value]
            return _named([(key, value) for key, value in pairs if isinstance(key, str)])

    limits.YAML_BYTES.check(len(text))
    # OpenCV begins with `%YAML:1.0`, which is not YAML.
    text = re.sub(r"\A%YAML.*", "", text)
    try:
        # `ros2 topic echo` prints one message after another, and the first will do.
        return next(yaml.load_all(text, Loader), None)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        kind = IncompleteScanError if mark and mark.index >= len(text) else ScanError
        raise kind(f"{title} is not whole, valid YAML{place}; export it again") from error
