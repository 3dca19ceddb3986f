"""The range images in which a scan's faces are looked for."""

from typing import TYPE_CHECKING

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Scan

if TYPE_CHECKING:
    from nasion.pipeline.face import Face
    from nasion.pipeline.picture import Picture
    from nasion.pipeline.support.arrays import Floats, Ints


def range_images(scan: Scan) -> list[RangeImage]:
    """Each plausible view of a scan, likeliest first, with the rigid transform from its camera to the scan's axes."""
    if isinstance(scan, RangeImage):
        return [scan]
    # Imported late, so that a depth camera's frames load none of this compiled code.
    from nasion.pipeline.views.viewpoints import views_of

    return views_of(scan)


def is_single_view(scan: Scan) -> bool:
    """Whether a scan was taken from one side. If not, `view_from` shows more of a face than any one of its views."""
    if isinstance(scan, RangeImage):
        return True
    from nasion.pipeline.views.viewpoints import has_one_side

    return has_one_side(scan)


def face_picture(mesh: Mesh, face: "Face") -> "Picture | None":
    """A face's texture or colours as the camera of `face.surface` sees them. None if the mesh has no such picture."""
    if mesh.texture is None and mesh.colours is None:
        return None
    from nasion.pipeline.views.colouring import drawn_picture

    return drawn_picture(mesh, face)


def vertex_colours(scan: Scan) -> "Ints | None":
    """The uint8 colour (n, 3) of each of a scan's points, from whatever picture, texture or colours it has."""
    if isinstance(scan, RangeImage):
        if scan.picture is None:
            return None
        from nasion.pipeline.views.colouring import of_depth_image

        return of_depth_image(scan, scan.picture)
    if scan.texture is None:
        return scan.colours
    from nasion.pipeline.views.colouring import of_texture

    return of_texture(scan, scan.texture)


def view_from(mesh: Mesh, transform: "Floats", radius_mm: float = 140.0) -> RangeImage:
    """What lies within `radius_mm` of a face, from straight in front. `transform` is from face axes to the mesh's."""
    from nasion.pipeline.views.viewpoints import frontal_view

    return frontal_view(mesh, transform, radius_mm)
