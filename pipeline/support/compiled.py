"""Compiles hot loops with numba: once, for declared types, into a private cache.

numba only notices changes to a kernel's own file, so a kernel calls helpers of its own file and no others. It never
calls another kernel.
"""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import _nrt_python  # type: ignore[attr-defined]

Kernel = Callable[..., Any]

# A kernel's helper cannot allocate. In return numba counts no references to its arrays on every call.
helper: Callable[[Kernel], Kernel] = numba.njit(  # type: ignore[call-overload]
    nogil=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False
)


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """The type of a C-ordered array that the kernel leaves alone. Read-only and writable arrays both fit."""
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """The type of a C-ordered array that the kernel changes."""
    return types.Array(dtype, dimensions, "C")


def kernel(*argument_types: Any, fastmath: bool = False) -> Callable[[Kernel], Kernel]:
    """Compile a function on import, so that no scan ever waits for the compiler."""

    def compile_now(function: Kernel) -> Kernel:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        dispatcher: Any = numba.njit(fastmath=fastmath, **options)(function)
        if folder := cache_folder():
            dispatcher._cache = _KernelCache(function, folder)
        dispatcher.compile(argument_types)
        dispatcher.disable_compile()
        return dispatcher

    return compile_now


def modules_with_kernels(package: str) -> list[str]:
    """The modules of a package that compile kernels when they are imported."""
    folder = Path(import_module(package).__path__[0])
    files = (file for file in sorted(folder.rglob("*.py")) if "\n@kernel(" in file.read_text(encoding="utf-8"))
    return [".".join([package, *file.relative_to(folder).with_suffix("").parts]) for file in files]


class _KernelEntry(CompileResultCacheImpl):
    """What the cache keeps of one kernel."""

    def reduce(self, cres: Any) -> Any:
        (name, kind, (machine_code, _)), *description, _ = super().reduce(cres)
        # numba also keeps a kernel's LLVM code, to inline it into other kernels, and the globals of its own modules.
        # Neither is needed, and they take most of the time to load. It only has to find the entry point's name there.
        entry_point = f'define void @"{cres.fndesc.llvm_cpython_wrapper_name}"() {{ ret void }}'
        return ((name, kind, (machine_code, binding.parse_assembly(entry_point).as_bitcode())), *description, ())


class _KernelCache(FunctionCache):
    """numba's cache, kept in a given folder, and quicker to load from."""

    _impl_class = _KernelEntry

    def __init__(self, function: Kernel, folder: Path) -> None:
        config: Any = numba.config
        usual = config.CACHE_DIR
        config.CACHE_DIR = str(folder)
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = usual

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler and scipy.linalg, which takes a third of a short command's
        # time. A miss loads the compiler by itself.
        _link_runtime()
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@cache
def _link_runtime() -> None:
    """Let machine code find numba's functions for memory, which are all that it needs of numba."""
    for name, address in _nrt_python.c_helpers.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def cache_folder() -> Path | None:
    """The folder for compiled kernels, or None if others could write to it, since numba's cache is pickle."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nasion")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    # `Path.home` raises RuntimeError for a user who has no home folder.
    except (OSError, RuntimeError):
        return None
    private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    return folder if private and os.access(folder, os.W_OK) else None
