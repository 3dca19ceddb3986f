"""Runs the pretrained SFace network, with OpenVINO."""

import ctypes
import os
import sys
import threading
from functools import cache
from typing import Any

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.models import pretrained
from nasion.pipeline.support.arrays import Floats, Ints

FEATURES = 128
_CONVERTER = "openvino.tools.ovc"
# Work is shared out by process, so each runs the network on one thread, wherever the system schedules it.
_SETTINGS = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
_lock = threading.Lock()


def features(crop: Ints) -> Floats:
    """The network's output (FEATURES,) for an aligned uint8 crop, in RGB or grey."""
    planes = np.broadcast_to(np.atleast_3d(crop).transpose(2, 0, 1), (1, 3, *crop.shape[:2]))
    with _lock:
        request = _request(os.getpid())
        request.get_input_tensor(0).data[:] = planes
        request.infer(share_outputs=True)
        return request.get_output_tensor(0).data[0].copy()


@cache
def _request(_process_id: int) -> Any:
    """The compiled network. A forked process compiles its own, since it has none of its parent's threads."""
    file = pretrained.model_file()
    if file is None:
        raise NasionError(pretrained.MISSING)
    request = _openvino().Core().compile_model(file, "CPU", _SETTINGS).create_infer_request()
    # Compiling frees about 50 MB that the C library would otherwise keep.
    ctypes.CDLL(None).malloc_trim(0)
    return request


def _openvino() -> Any:
    """OpenVINO without its model converter, whose import sends a usage report to its makers."""
    if "openvino" not in sys.modules:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        try:
            import openvino  # noqa: F401
        finally:
            del sys.modules[_CONVERTER]
    return sys.modules["openvino"]
