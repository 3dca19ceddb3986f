"""The landmarks of facial anthropometry, and the usual straight distances between them."""

import math
from collections.abc import Mapping

from nasion.pipeline.face import LANDMARKS
from nasion.pipeline.support.arrays import Point

STUDY_LANDMARKS = (
    *LANDMARKS,
    "subnasale",
    "left_ala",
    "right_ala",
    "upper_lip",
    "stomion",
    "lower_lip",
    "left_philtrum",
    "right_philtrum",
)
DISTANCES = {
    "inner_eye_width": ("left_eye_inner", "right_eye_inner"),
    "outer_eye_width": ("left_eye_outer", "right_eye_outer"),
    "left_eye_length": ("left_eye_inner", "left_eye_outer"),
    "right_eye_length": ("right_eye_inner", "right_eye_outer"),
    "nose_height": ("nasion", "subnasale"),
    "nose_length": ("nasion", "nose_tip"),
    "nose_protrusion": ("subnasale", "nose_tip"),
    "nose_width": ("left_ala", "right_ala"),
    "mouth_width": ("left_mouth", "right_mouth"),
    "philtrum_length": ("subnasale", "upper_lip"),
    "philtrum_width": ("left_philtrum", "right_philtrum"),
    "lip_height": ("upper_lip", "lower_lip"),
    "upper_face_height": ("nasion", "stomion"),
    "lower_face_height": ("subnasale", "chin"),
    "face_height": ("nasion", "chin"),
}


def distances_mm(landmarks: Mapping[str, Point]) -> dict[str, float]:
    """Each of the `DISTANCES` whose two landmarks are given."""
    return {
        name: math.dist(landmarks[start], landmarks[end])
        for name, (start, end) in DISTANCES.items()
        if start in landmarks and end in landmarks
    }
