"""ICT-FaceKit as a `HeadModel`."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import LANDMARKS
from nasion.pipeline.geometry.head_model import HeadModel
from nasion.pipeline.support.arrays import Floats

# Its own nose tip lies above the most forward point, and people mark the inner eye corners closer and higher.
_NOSE_TIP_VERTEX = 4841
_INNER_EYE_INWARD_MM = 1.0
_INNER_EYE_UP_MM = 1.5
# Each expression is a set of blend shapes, named by their beginnings, at full strength.
_EXPRESSIONS = (
    {"mouthSmile": 0.9, "cheekSquint": 0.4, "eyeSquint": 0.3},
    {"mouthSmile": 1.0, "cheekSquint": 0.6, "mouthUpperUp": 0.4, "mouthLowerDown": 0.4, "jawOpen": 0.12},
    {"mouthSmile": 0.5, "mouthDimple": 0.6, "mouthPress": 0.4},
    {"jawOpen": 0.7, "browInnerUp": 0.7, "browOuterUp": 0.7, "eyeWide": 0.7},
    {"jawOpen": 0.3, "mouthFunnel": 0.3},
    {"browDown": 0.9, "noseSneer": 0.5, "mouthFrown": 0.5, "eyeSquint": 0.5},
    {"mouthPucker": 0.8},
    {"cheekPuff": 0.7},
    {"mouthFrown": 0.7, "browInnerUp": 0.7, "mouthShrugLower": 0.5},
    {"eyeBlink": 1.0},
)


class FaceKit:
    """The ICT-FaceKit arrays in a folder, as a `model` in face axes."""

    def __init__(self, folder: Path) -> None:
        path = Path(folder, "ict_facekit.npz")
        if not path.is_file():
            raise NasionError(f"{path}: no such file; give the folder that holds the ICT-FaceKit arrays")
        with np.load(path) as kit:
            named = dict(zip(kit["landmark_names"], kit["landmark_indices"], strict=True))
            named["nose_tip"] = _NOSE_TIP_VERTEX
            marks = [named[name.replace("mouth", "mouth_corner")] for name in LANDMARKS]
            order = np.r_[np.arange(len(kit["mean"])), marks]
            mean = kit["mean"][order] - kit["mean"][_NOSE_TIP_VERTEX]
            for name, inward in ("left_eye_inner", -1), ("right_eye_inner", 1):
                mean[LANDMARKS.index(name) - len(LANDMARKS), :2] += inward * _INNER_EYE_INWARD_MM, _INNER_EYE_UP_MM
            identity, shapes = (np.ascontiguousarray(kit[key][:, order], "f4") for key in ("identity", "expression"))
            self.guide_vertices = kit["landmarks68"]
            recipes = np.array(
                [
                    [
                        sum(w for start, w in recipe.items() if name.startswith(start))
                        for name in kit["expression_names"]
                    ]
                    for recipe in _EXPRESSIONS
                ]
            )
            self.model = HeadModel(mean, kit["triangles"], identity, shapes, recipes)

    def expression_weights(self, rng: Generator) -> Floats:
        """A full-strength expression: a recipe, a little lopsided, with a few stray shapes."""
        count = len(self.model.expression)
        recipe = self.model.grimaces[rng.integers(len(self.model.grimaces))] * rng.uniform(0.7, 1.1, count)
        return recipe + (rng.random(count) < 0.1) * rng.uniform(0, 0.4, count)
