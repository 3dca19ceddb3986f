"""nasion's network kernels against numpy and ONNX Runtime, on one core: python -m benchmarks.networks

Each network runs at the batch size that one 640 × 480 frame with two faces gives it. ONNX Runtime is no dependency of
nasion, so the last row is what importing it would add to every command.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

from benchmarks.reading import usual_ms
from nasion.pipeline import models
from nasion.pipeline.models.network import Network
from nasion.pipeline.support.arrays import Floats

NETWORKS = (
    ("detector", "sieve", (1200, 160)),
    ("detector", "glance", (9, 32, 32, 2)),
    ("detector", "look", (2, 48, 48, 2)),
    ("verifier", "weigher", (2, 52, 52, 9)),
)
# One run is too short to time, so this many are timed together.
REPEATS = 50
# A weight, its bias, and the stride of a convolution.
Layer = tuple[Floats, Floats, int]


def layers_of(arrays: dict[str, Any], name: str) -> list[Layer]:
    count = sum(key.startswith(f"{name}.") and key.endswith(".weight") for key in arrays)
    keys = [f"{name}.{index}" for index in range(count)]
    return [(arrays[f"{key}.weight"], arrays[f"{key}.bias"], int(arrays.get(f"{key}.stride", 0))) for key in keys]


def bordered(batch: Floats) -> Floats:
    return np.pad(batch, [(0, 0), (1, 1), (1, 1), (0, 0)]) if batch.ndim == 4 else batch


def by_numpy(layers: list[Layer], batch: Floats) -> Floats:
    """Each convolution is one copy of its windows and one matrix product."""
    for index, (weight, bias, stride) in enumerate(layers):
        batch = np.maximum(batch, 0) if index else batch
        shape = batch.shape[:1]
        if stride:
            windows = sliding_window_view(bordered(batch), weight.shape[:2], (1, 2))[:, ::stride, ::stride]
            batch = windows.transpose(0, 1, 2, 4, 5, 3)
            shape = batch.shape[:3]
        matrix = weight.reshape(-1, len(bias))
        batch = (batch.reshape(-1, len(matrix)) @ matrix + bias).reshape(*shape, -1)
    return batch


def by_onnx_runtime(layers: list[Layer], shape: tuple[int, ...]) -> Callable[[Floats], Floats]:
    nodes = []
    constants = []

    def add(operator: str, *arrays: Floats, **attributes: Any) -> None:
        step = len(nodes)
        names = [f"constant{step}.{index}" for index in range(len(arrays))]
        constants.extend(map(numpy_helper.from_array, arrays, names))
        nodes.append(helper.make_node(operator, [f"value{step}", *names], [f"value{step + 1}"], **attributes))

    if len(shape) == 4:
        add("Transpose", perm=[0, 3, 1, 2])
    for index, (weight, bias, stride) in enumerate(layers):
        is_last = index == len(layers) - 1
        if stride:
            add("Conv", weight.transpose(3, 2, 0, 1).copy(), bias, strides=[stride] * 2, pads=[1] * 4)
        else:
            add("Flatten")
            add("Gemm", weight, bias)
        if not is_last:
            add("Relu")
        if stride and (is_last or not layers[index + 1][2]):
            add("Transpose", perm=[0, 2, 3, 1])
    given = helper.make_tensor_value_info("value0", TensorProto.FLOAT, shape)
    result = helper.make_tensor_value_info(f"value{len(nodes)}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "network", [given], [result], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda batch: session.run(None, {"value0": batch})[0]


def run_ms(work: Callable[[], object]) -> float:
    return round(usual_ms(lambda: [work() for _ in range(REPEATS)]) / REPEATS, 3)


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for model, name, shape in NETWORKS:
        batch = np.random.default_rng(0).standard_normal(shape, np.float32)
        layers = layers_of(models.load(model), name)
        ours = partial(Network(models.load(model), name), bordered(batch))
        others = {
            "numpy": partial(by_numpy, layers, batch),
            "onnxruntime": partial(by_onnx_runtime(layers, shape), batch),
        }
        our_ms = run_ms(ours)
        row = {"benchmark": "networks", "network": name, "batch": len(batch), "nasion_ms": our_ms}
        for peer, work in others.items():
            np.testing.assert_allclose(work(), ours(), atol=1e-2)
            their_ms = run_ms(work)
            row |= {f"{peer}_ms": their_ms, f"times_{peer}": round(their_ms / our_ms, 1)}
        print(json.dumps(row), flush=True)
    timed = "import time, numpy; start = time.process_time(); import onnxruntime; print(time.process_time() - start)"
    seconds = float(subprocess.run([sys.executable, "-c", timed], capture_output=True, check=True).stdout)
    print(json.dumps({"benchmark": "networks", "onnxruntime_import_ms": round(1000 * seconds)}))


if __name__ == "__main__":
    main()
