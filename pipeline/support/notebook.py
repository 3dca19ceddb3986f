"""How scans show in Jupyter."""

from importlib import import_module


class ShownAsPicture:
    """A base class for scans, which makes a notebook show them as a shaded picture."""

    def _repr_png_(self) -> bytes:
        # Drawing is built on the scan types, so it is looked up by name when a notebook asks, as lazy exports are.
        png: bytes = import_module("nasion.pipeline.rendering.scans").picture_of(self, longest_px=480).png()
        return png
