"""Runs the pretrained SFace network, with OpenVINO."""

import ctypes
import gc
import os
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.models import pretrained
from nasion.pipeline.support.arrays import Floats, Ints

FEATURES = 128
_CONVERTER = "openvino.tools.ovc"
# Work is shared out by process, so each runs the network on one thread, wherever the system schedules it.
_SETTINGS = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}


@dataclass
class _Loaded:
    """The compiled network of one process, and when it last ran."""

    request: Any
    used_at: float = 0.0


_lock = threading.Lock()
# By process id. A forked process has none of its parent's threads, so it leaves the parent's network alone.
_loaded: dict[int, _Loaded] = {}


def features(crop: Ints) -> Floats:
    """The network's output (FEATURES,) for an aligned uint8 crop, in RGB or grey."""
    planes = np.broadcast_to(np.atleast_3d(crop).transpose(2, 0, 1), (1, 3, *crop.shape[:2]))
    with _lock:
        if os.getpid() not in _loaded:
            _loaded[os.getpid()] = _Loaded(_compiled())
            _return_freed_memory()
        loaded = _loaded[os.getpid()]
        loaded.used_at = time.monotonic()
        loaded.request.get_input_tensor(0).data[:] = planes
        loaded.request.infer(share_outputs=True)
        return loaded.request.get_output_tensor(0).data[0].copy()


def release_if_idle(seconds: float) -> None:
    """Give back the network's memory, about 100 MB, if it has not run for this long. It loads again when needed."""
    with _lock:
        if os.getpid() in _loaded and time.monotonic() - _loaded[os.getpid()].used_at >= seconds:
            del _loaded[os.getpid()]
            gc.collect()
            _return_freed_memory()


def _compiled() -> Any:
    file = pretrained.model_file()
    if file is None:
        raise NasionError(pretrained.MISSING)
    request = _openvino().Core().compile_model(file, "CPU", _SETTINGS).create_infer_request()
    # The first run repacks the weights and frees their earlier copy, so it is done before memory is returned.
    request.get_input_tensor(0).data[:] = 0
    request.infer()
    return request


def _return_freed_memory() -> None:
    """Have the C library return freed memory to the system, which it does not do by itself for small blocks."""
    ctypes.CDLL(None).malloc_trim(0)


def _openvino() -> Any:
    """OpenVINO without its model converter, whose import sends a usage report to its makers."""
    if "openvino" not in sys.modules:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        try:
            import openvino  # noqa: F401
        finally:
            del sys.modules[_CONVERTER]
    return sys.modules["openvino"]
