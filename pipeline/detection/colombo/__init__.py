"""Colombo, Cusano and Schettini, "3D face detection using curvature analysis", Pattern Recognition 39 (2006)."""

from nasion.pipeline.detection.colombo.fitting import fit
from nasion.pipeline.detection.colombo.search import find_faces
from nasion.pipeline.detection.colombo.settings import WITHOUT_REMEDIES, Settings

__all__ = ["WITHOUT_REMEDIES", "Settings", "find_faces", "fit"]
