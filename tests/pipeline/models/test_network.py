import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from nasion.pipeline import models
from nasion.pipeline.models.network import Network


def plainly(arrays, name, batch):
    for index in range(sum(key.startswith(name) and key.endswith(".weight") for key in arrays)):
        weight, bias = arrays[f"{name}.{index}.weight"], arrays[f"{name}.{index}.bias"]
        batch = np.maximum(batch, 0) if index else batch
        if weight.ndim == 4:
            stride = arrays[f"{name}.{index}.stride"]
            windows = sliding_window_view(framed(batch), weight.shape[:2], (1, 2))[:, ::stride, ::stride]
            batch = np.einsum("nyxcij,ijco->nyxo", windows, weight, optimize=True) + bias
        else:
            batch = batch.reshape(len(batch), len(weight)) @ weight + bias
    return batch


def framed(batch):
    return np.pad(batch, [(0, 0), (1, 1), (1, 1), (0, 0)]) if batch.ndim == 4 else batch


@pytest.mark.parametrize("count", [0, 1, 7])
@pytest.mark.parametrize(
    ("model", "name", "shape"),
    [
        ("detector", "sieve", (160,)),
        ("detector", "glance", (32, 32, 2)),
        ("detector", "look", (48, 48, 2)),
        ("verifier", "weigher", (52, 52, 9)),
    ],
)
def test_a_network_gives_what_plain_numpy_does(model, name, shape, count):
    arrays, batch = models.load(model), np.random.default_rng(0).standard_normal((count, *shape), np.float32)
    np.testing.assert_allclose(Network(arrays, name)(framed(batch)), plainly(arrays, name, batch), atol=1e-3)


def test_an_input_of_another_size_is_refused():
    with pytest.raises(ValueError, match="cannot"):
        Network(models.load("detector"), "glance")(np.zeros((1, 20, 20, 2), np.float32))
