"""A kernel's helper that runs once for each number or triangle."""

from collections.abc import Callable

import numba

from nasion.pipeline.compiled import Kernel

# As `compiled.helper`, but it cannot allocate. In return numba counts no references to its arrays on every call.
inlined: Callable[[Kernel], Kernel] = numba.njit(  # type: ignore[call-overload]
    nogil=True, error_model="numpy", no_cpython_wrapper=True, forceinline=True, _nrt=False
)
