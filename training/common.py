"""What the training scripts share."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from nasion.pipeline import models

# People below this number are left unseen, for tests and benchmarks.
FIRST_PERSON = 100_000
WORK = Path("build/training")


def heads_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--heads", type=Path, required=True, help="the folder that holds ict_facekit.npz")
    return parser.parse_args().heads


def save_model(name: str, arrays: dict[str, Any]) -> None:
    """Renamed into place, so that a running program never reads half a model."""
    partial = models.FOLDER / f"{name}.partial.npz"
    np.savez_compressed(partial, **arrays)
    partial.replace(models.FOLDER / f"{name}.npz")
