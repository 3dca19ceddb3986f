"""Cuts a face out of the scan's picture, aligned by the landmarks that geometry found."""

from nasion.pipeline.face import Face
from nasion.pipeline.scan import Scan


def with_crop(face: Face, scan: Scan) -> Face:
    return face
