"""The methods that scans and faces offer in a notebook.

Drawing and measuring are built on the scan and face types. So these methods look their work up by name when they are
called, as the packages' lazy exports do, and the types themselves import nothing from the layers above them.
"""

from importlib import import_module
from typing import Any

from nasion.pipeline.support.arrays import Floats


def _module(name: str) -> Any:
    return import_module(f"nasion.pipeline.{name}")


class ShownAsPicture:
    """A base class for scans, which makes a notebook show them as a shaded picture."""

    def _repr_png_(self) -> bytes:
        return _module("rendering.scans").picture_of(self, longest_px=480).png()


class FaceViews:
    """A base class for `Face`, which gives the face in the forms that `nasion export` writes."""

    def aligned_mesh(self) -> Any:
        """A `Mesh` of the scan's own vertices and colours around the face, in face axes."""
        return _module("morphometry.aligned").aligned_mesh(self)

    def depth_map(self) -> Floats:
        """The face from straight in front: z in millimetres on a fixed 1 mm grid (226, 181), NaN where unmeasured."""
        return _module("morphometry.depth_map").depth_map(self._surface())

    def template_mesh(self) -> Any:
        """A `TemplateMesh`: the fixed mesh fitted to this face, in face axes, with `measured` and `landmarks`."""
        return _module("morphometry.template").fit_template(self._surface())

    def _surface(self) -> Any:
        return _module("morphometry.aligned").aligned_surface(self)

    def _repr_png_(self) -> bytes:
        return _module("morphometry.depth_map").face_picture(self).png()
