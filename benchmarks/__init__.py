"""Each module measures one part of nasion, and prints JSON lines. `make bench` runs them all."""

import os

from nasion.daemon.runtime.process import NUMPY_SETTINGS

# One thread for nasion and peers alike.
os.environ |= NUMPY_SETTINGS | {"OMP_NUM_THREADS": "1"}
