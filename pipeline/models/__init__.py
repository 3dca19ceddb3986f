"""The learned arrays that ship with nasion. `make models` writes them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent


@cache
def load(name: str) -> dict[str, Any]:
    """The arrays of one shipped model."""
    with np.load(FOLDER / f"{name}.npz") as stored:
        return widened(stored)


def widened(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays, with those that are stored in half precision converted to single."""
    return {key: array.astype(np.float32) if array.dtype == np.float16 else array for key, array in stored.items()}
