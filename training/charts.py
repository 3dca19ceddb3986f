"""Write charts of simulated people, each with the true relief of the person's hairless, neutral face."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator import Simulator
from nasion.pipeline import models
from nasion.pipeline.detection.describe import face_surface
from nasion.pipeline.detection.landmarks import fit_face
from nasion.pipeline.geometry.face_model import FaceModel
from nasion.pipeline.geometry.head_model import HeadModel, vertex_normals
from nasion.pipeline.support.arrays import Floats, rigid
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES, SIDE, chart
from training import head as head_grid
from training.common import FIRST_PERSON, WORK, heads_folder
from training.face_points import skin
from training.sitters import Sitters, sitting

FITTED_EXPRESSION = 0.7
FIRST_SITTER = 2 * FIRST_PERSON
SHARDS = 48
SCANS_A_SHARD = 1000
COLUMNS = "clues", "relief_mm", "closeness", "true_relief_mm"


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


def write_charts(heads: Path, shard: int) -> None:
    arrays, rng = chart_model(HeadModel.shipped()), np.random.default_rng(shard)
    model, simulator = FaceModel(models.widened(arrays)), Simulator(heads)
    simulator.population = sitters = Sitters(heads)
    nearest = cKDTree(sitters.model.mean).query(model.points)[1]
    first, rows = FIRST_SITTER + shard * SCANS_A_SHARD, []
    for person in range(first, first + SCANS_A_SHARD):
        scan = sitting(simulator, person)
        face = scan.faces[0]
        if face.transform[2, 2] > -0.2:
            continue
        slip = rigid(Rotation.from_rotvec(rng.normal(0, 0.045, 3)).as_matrix(), rng.normal(0, 2, 3))
        drawn = chart(model, face_surface(scan.image, fit_face(scan.image, face.transform @ slip).to_camera))
        if drawn.closeness.sum() > 200:
            shift = (face.subject.size * sitters.vertices(person) - sitters.model.mean)[nearest]
            rows.append((drawn.clues, drawn.relief_mm, drawn.closeness, np.sum(shift * model.normals, axis=1)))
    columns = zip(COLUMNS, zip(*rows, strict=True), strict=True)
    np.savez(WORK / f"charts-{shard:03}.npz", **{name: np.float16(column) for name, column in columns})


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_charts, heads_folder(__doc__)), range(SHARDS)))
