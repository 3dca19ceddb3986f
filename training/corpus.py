"""The simulated scans from which the detector learns, kept on disk."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nasion.drivers.simulator import Simulator
from nasion.drivers.simulator.primitives import Material
from nasion.pipeline.camera import Camera
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from training.common import FIRST_PERSON, WORK, heads_folder
from training.scenes import detection_scan

SHARDS, SCANS_A_SHARD = 51, 1000


class Example(NamedTuple):
    """`face` is the 4 × 4 from face axes to camera axes, or None."""

    image: RangeImage
    face: Floats | None
    glasses: bool


def write_shard(heads: Path, shard: int) -> None:
    path = WORK / f"detection-{shard:03}.npz"
    if path.exists():
        return
    simulator, first = Simulator(heads), FIRST_PERSON + shard * SCANS_A_SHARD
    scans = [detection_scan(simulator, seed) for seed in range(first, first + SCANS_A_SHARD)]
    np.savez(
        path.with_name(f"partial-{shard}.npz"),
        depths=np.concatenate([scan.image.depth_mm.ravel() for scan in scans]),
        shapes=[scan.image.depth_mm.shape for scan in scans],
        cameras=[scan.image.camera.as_array() for scan in scans],
        faces=[scan.faces[0].transform if scan.faces else np.zeros((4, 4)) for scan in scans],
        glasses=[(scan.materials == Material.GLASSES).any() for scan in scans],
    )
    path.with_name(f"partial-{shard}.npz").replace(path)


def shard_paths() -> list[Path]:
    return sorted(WORK.glob("detection-*.npz"))


def examples(paths: list[Path]) -> Iterator[Example]:
    for path in paths:
        with np.load(path) as shard:
            shapes = shard["shapes"]
            depths = np.split(shard["depths"], np.cumsum(shapes.prod(axis=1))[:-1])
            columns = (shard[name] for name in ("cameras", "faces", "glasses"))
            for depth, shape, camera, face, glasses in zip(depths, shapes, *columns, strict=True):
                image = RangeImage(depth.reshape(shape), Camera(*camera))
                yield Example(image, face if face.any() else None, glasses)


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_shard, heads_folder(__doc__)), range(SHARDS)))
