"""Section 5: the eigenvector subspace of equalised depth maps, and an SVM a person within it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from nasion.pipeline.geometry.pca import principal_components
from nasion.pipeline.support.arrays import Floats, Ints

COMPONENTS = 150
_LEAST_VARIANCE = 0.03
_NEAREST_STRANGERS = 0.05


@dataclass(frozen=True)
class Subspace:
    """The PCA subspace in which depth maps are compared.

    `levels` (256,) is the equalisation, `mean` (n,) the average equalised map, and `basis` (150, n) the PCA's.
    `scaling` (150, 150) evens out how much one person's scans differ in each direction.
    """

    levels: Floats
    mean: Floats
    basis: Floats
    scaling: Floats
    usual_length: Floats

    @classmethod
    def stored(cls, arrays: Mapping[str, Any]) -> "Subspace":
        return cls(*(arrays[field.name] for field in fields(cls)))

    @classmethod
    def of(cls, levels: Floats, mean: Floats, centred: Floats, people: Ints) -> "Subspace":
        """Learn the subspace from equalised maps less their mean (m, n). `people` (m,) numbers their people from 0."""
        # Rounded as it is stored, so that what is learned next fits the basis that will be used.
        basis = principal_components(centred)[1][:COMPONENTS].astype(np.float16).astype(np.float32)
        components = centred @ basis.T
        sums = np.zeros((people.max() + 1, len(basis)))
        np.add.at(sums, people, components)
        within = components - (sums / np.bincount(people)[:, None])[people]
        variances, directions = np.linalg.eigh(within.T @ within / len(within))
        scaling = (directions / np.sqrt(variances + _LEAST_VARIANCE * variances.mean())).astype(np.float32)
        usual_length = np.quantile(np.linalg.norm(components @ scaling, axis=1), 0.95)
        return cls(levels, mean, basis, scaling, np.asarray(usual_length, np.float32))

    def project(self, grey: Floats) -> tuple[Floats, Floats]:
        """Depth maps (..., n) as (..., 150) components of unit length, and how odd (...) each map is.

        Unseen pixels count as the mean's. One in twenty of the cohort's maps is odder than 1. Spoiled scans resemble
        one another whoever is in them, so beyond that the components are shortened.
        """
        components = np.nan_to_num(equalise(grey, self.levels) - self.mean) @ self.basis.T @ self.scaling
        oddness = np.maximum(np.linalg.norm(components, axis=-1) / self.usual_length, 1e-9)
        return components / (self.usual_length * oddness * np.maximum(oddness, 1))[..., None], oddness


def equalise(grey: Floats, levels: Floats) -> Floats:
    """Grey levels (..., n) through a table (256,). NaN stays NaN."""
    return np.where(np.isnan(grey), np.float32(np.nan), levels[np.nan_to_num(grey).astype(np.uint8)])


def train_person_svm(own: Floats, strangers: Floats) -> Floats:
    """The hyperplane between a person's components (k, 150) and the cohort's (m, 150): its unit normal and an offset.

    It is moved back to the nearest strangers, so that a score means the same however many scans were enrolled.
    """
    from sklearn.svm import SVC

    own = own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-9)
    labels = np.r_[np.ones(len(own)), np.zeros(len(strangers))]
    normal = SVC(kernel="linear", C=10, class_weight="balanced").fit(np.r_[own, strangers], labels).coef_[0]
    normal = normal / max(np.linalg.norm(normal), 1e-9)
    nearest = np.sort(strangers @ normal)[-max(int(_NEAREST_STRANGERS * len(strangers)), 1) :]
    return np.r_[normal, -nearest.mean()].astype(np.float32)


def svm_scores(components: Floats, hyperplanes: Floats) -> Floats:
    """How far components (..., 150) lie on the person's side of each hyperplane (people, 151)."""
    return components @ hyperplanes[:, :-1].T + hyperplanes[:, -1]
