"""How hot loops are compiled: once, for declared types, into a private cache.

numba only notices changes to a kernel's own file, so a kernel calls helpers of its own file and no others.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import types

Kernel = Callable[..., Any]

# A kernel's helper cannot allocate. In return numba counts no references to its arrays on every call.
helper: Callable[[Kernel], Kernel] = numba.njit(  # type: ignore[call-overload]
    nogil=True, error_model="numpy", no_cpython_wrapper=True, forceinline=True, _nrt=False
)


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """A C-ordered array that the kernel leaves alone; read-only and writable arrays both fit."""
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """A C-ordered array that the kernel changes."""
    return types.Array(dtype, dimensions, "C")


def kernel(*argument_types: Any, fastmath: bool = False) -> Callable[[Kernel], Kernel]:
    """Compile a function on import, so that no scan ever waits for the compiler."""

    def compile_now(function: Kernel) -> Kernel:
        folder = _private_cache()
        config: Any = numba.config
        usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            options: dict[str, Any] = {
                "nogil": True,
                "error_model": "numpy",
                "no_cfunc_wrapper": True,
                "fastmath": fastmath,
            }
            return numba.njit([argument_types], cache=folder is not None, **options)(function)
        finally:
            config.CACHE_DIR = usual

    return compile_now


def _private_cache() -> Path | None:
    """numba's cache is pickle, so it is used only in a folder that nobody else can write to."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nasion")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    # `Path.home` raises RuntimeError for a user who has no home folder.
    except (OSError, RuntimeError):
        return None
    private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    return folder if private and os.access(folder, os.W_OK) else None
