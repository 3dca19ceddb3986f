"""Environment variables that nasion's processes set before numpy loads, unless the user has."""

NUMPY_SETTINGS = {
    # The matrices are small: BLAS threads would only spin, and take cores from other scans.
    "OPENBLAS_NUM_THREADS": "1",
    # Once memory is fragmented, waiting for huge pages triples the time to read a large scan.
    "NUMPY_MADVISE_HUGEPAGE": "0",
}
