"""The learned arrays that ship with nasion. `make models` writes them."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent


@cache
def load(name: str) -> dict[str, Any]:
    """The arrays of one model. Half precision is only how they are stored."""
    with np.load(FOLDER / f"{name}.npz") as stored:
        return {key: a.astype(np.float32) if a.dtype == np.float16 else a for key, a in stored.items()}
