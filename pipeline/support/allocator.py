"""Making the C library's allocator suit a program that handles one frame after another."""

from functools import cache

import numpy as np

_LARGEST_KEPT_BYTES = 2**23


@cache
def keep_freed_memory() -> None:
    """Have freed arrays of a frame's size kept for reuse. Call it before handling frames; further calls cost nothing.

    glibc returns large blocks to the system, so every frame would pay for fresh pages. Once it has seen a block freed,
    it keeps blocks up to that size, so allocating and dropping one array is enough. Other allocators are not affected.
    """
    np.empty(_LARGEST_KEPT_BYTES, np.uint8)
