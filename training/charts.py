"""Charts of the corpus's faces, each with its person's true identity coefficients."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator.people import Population
from nasion.pipeline.arrays import Floats, rigid
from nasion.pipeline.detection.describe import face_surface
from nasion.pipeline.detection.landmarks import fit_face
from nasion.pipeline.fitting import FaceModel
from nasion.pipeline.head_model import HeadModel, vertex_normals
from nasion.pipeline.verification.chart import IDENTITY_MODES, SIDE, chart
from training import head as head_grid
from training.common import WORK, heads_folder
from training.corpus import examples, shard_paths
from training.face_points import skin

FITTED_EXPRESSION = 0.7


def on_chart(values: Floats) -> Floats:
    """Values (..., head vertices, 3) at the chart's cells: hairline to chin, and ear to ear."""
    rows = np.interp(np.arange(SIDE), [0, 4, 20, 32, 48, SIDE - 1], [5, 9, 24, 46, 85, 92])
    columns = np.interp(np.arange(SIDE), [0, 12, 20, 31, 39, SIDE - 1], [9.5, 22, 36, 64, 78, 90.5])
    grid = values[..., : head_grid.ROWS * head_grid.COLUMNS, :].reshape(-1, head_grid.ROWS, head_grid.COLUMNS, 3)
    places = np.meshgrid(rows, columns, indexing="ij")
    sampled = [
        [ndimage.map_coordinates(layer[..., axis], places, order=1).ravel() for axis in range(3)] for layer in grid
    ]
    return np.ascontiguousarray(np.swapaxes(sampled, 1, 2)).reshape(*values.shape[:-2], -1, 3)


def chart_model(head: HeadModel) -> dict[str, Any]:
    points, normals = on_chart(head.mean), on_chart(vertex_normals(head.mean, head.triangles))
    modes = on_chart(np.r_[head.identity[:IDENTITY_MODES], FITTED_EXPRESSION * head.expression])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return {"points": points, "normals": normals, "trust": skin(points), "modes": modes.astype(np.float16)}


class TrueIdentity:
    """The coefficients that best give a simulated person's real face, and its mirror image."""

    def __init__(self, population: Population, head: HeadModel) -> None:
        arrays = chart_model(head)
        points, normals = arrays["points"], arrays["normals"]
        self._population, self._nearest = population, cKDTree(population.model.mean).query(points)[1]
        axes = np.eye(3)[:, None]
        modes = np.r_[on_chart(head.identity), 0.5 * np.cross(axes, points), 50 * axes + 0 * points]
        # A scan shows how a surface moves along its normal far better than how it slides.
        metric = (0.1 * np.eye(3) + normals[:, :, None] * normals[:, None]) * (arrays["trust"][:, None, None] + 0.05)
        weighted = np.einsum("knd,nde->kne", modes, metric).reshape(len(modes), -1)
        system = weighted @ modes.reshape(len(modes), -1).T + 0.5 * np.eye(len(modes))
        self._solver = np.linalg.solve(system, weighted)[:IDENTITY_MODES].astype(np.float32)

    def __call__(self, person: int, size: float) -> Floats:
        shift = (size * self._population.vertices(person) - self._population.model.mean)[self._nearest]
        mirrored = shift.reshape(SIDE, SIDE, 3)[:, ::-1] * (-1, 1, 1)
        return np.stack([shift.ravel(), mirrored.ravel()]).astype(np.float32) @ self._solver.T


def write_charts(heads: Path, shard: Path) -> None:
    path = WORK / f"charts-{shard.name}"
    if path.exists():
        return
    head, rng = HeadModel.shipped(), np.random.default_rng(list(shard.name.encode()))
    arrays = chart_model(head)
    model, true_identity = (
        FaceModel(arrays | {"modes": np.float32(arrays["modes"])}),
        TrueIdentity(Population(heads), head),
    )
    rows = []
    for example in examples([shard]):
        if example.face is None or example.face[2, 2] > -0.2:
            continue
        slip = rigid(Rotation.from_rotvec(rng.normal(0, 0.045, 3)).as_matrix(), rng.normal(0, 2, 3))
        drawn = chart(model, face_surface(example.image, fit_face(example.image, example.face @ slip).to_camera))
        if drawn.closeness.sum() > 200:
            rows.append((drawn.relief_mm, drawn.closeness, drawn.clues, true_identity(example.person, example.size)))
    names = "relief_mm", "closeness", "clues", "identity"
    np.savez(path, **{name: np.float16(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)})


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_charts, heads_folder(__doc__)), shard_paths()))
