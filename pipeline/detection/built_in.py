"""The detection methods that come with nasion. Each imports its code on first use, since that loads kernels."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nasion.pipeline import models
from nasion.pipeline.face import Face
from nasion.pipeline.methods import Arrays, DetectionMethod
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

if TYPE_CHECKING:
    from PIL.Image import Image


def _default_faces(image: RangeImage, _: Arrays | None) -> list[Face]:
    from nasion.pipeline.detection.default import search

    return search.find_faces(image)


def _default_follow(image: RangeImage, to_camera: Floats, _: Arrays | None) -> list[Face]:
    from nasion.pipeline.detection.default import search

    return search.follow_face(image, to_camera)


def _default_stages(image: RangeImage, _: Arrays | None) -> "dict[str, Image]":
    from nasion.pipeline.detection.explain import default_stage_sheets

    return default_stage_sheets(image)


def _colombo_faces(image: RangeImage, arrays: Arrays | None) -> list[Face]:
    from nasion.pipeline.detection import colombo

    return colombo.find_faces(image, arrays)


def _colombo_stages(image: RangeImage, arrays: Arrays | None) -> "dict[str, Image]":
    from nasion.pipeline.detection.colombo.pictures import stage_sheets

    return stage_sheets(image, arrays)


def _fit_colombo(surfaces: Sequence[RangeImage]) -> Arrays:
    from nasion.pipeline.detection import colombo

    return colombo.fit(surfaces)


def _colombo_model_id() -> str:
    return f"colombo-{hashlib.sha256((models.FOLDER / 'colombo.npz').read_bytes()).hexdigest()[:12]}"


DEFAULT = DetectionMethod(_default_faces, _default_stages, follow_face=_default_follow)
COLOMBO = DetectionMethod(_colombo_faces, _colombo_stages, _fit_colombo, _colombo_model_id)
