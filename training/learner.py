"""Trains the kind of network that `nasion.pipeline.models.network` runs."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

# Inputs, and the targets that the loss takes after the outputs.
Round = tuple[np.ndarray, ...]


class Stack(torch.nn.Module):
    """Convolutions (size, stride, channels) over inputs of `shape`, then dense layers of the given widths."""

    def __init__(self, shape: tuple[int, ...], convolutions: Sequence[tuple[int, int, int]], widths: Sequence[int]):
        super().__init__()
        torch.manual_seed(0)
        self.convolutions, sizes = convolutions, []
        for size, stride, channels in convolutions:
            sizes.append((channels, size * size * shape[-1]))
            shape = ((shape[0] + 2 - size) // stride + 1,) * 2 + (channels,)
        sizes += zip(widths, [int(np.prod(shape)), *widths], strict=False)
        # Every weight is a matrix, which is what Muon takes.
        self.weights = torch.nn.ParameterList(torch.randn(size) * (2 / size[1]) ** 0.5 for size in sizes)
        self.biases = torch.nn.ParameterList(torch.zeros(size[0]) for size in sizes)
        self.weights[-1].data *= 0.1

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            batch = batch.relu_() if index else batch
            if index < len(self.convolutions):
                size, stride, channels = self.convolutions[index]
                filters = weight.view(channels, size, size, -1).permute(0, 3, 1, 2)
                batch = functional.conv2d(batch.permute(0, 3, 1, 2), filters, bias, stride, 1).permute(0, 2, 3, 1)
            else:
                batch = functional.linear(batch.flatten(1), weight, bias)
        return batch.float()

    def arrays(self, name: str) -> dict[str, Any]:
        arrays = {}
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            matrix = np.ascontiguousarray(weight.detach().numpy().T, np.float16)
            if index < len(self.convolutions):
                size, stride, channels = self.convolutions[index]
                arrays[f"{name}.{index}.stride"] = np.array(stride)
                matrix = matrix.reshape(size, size, -1, channels)
            arrays |= {f"{name}.{index}.weight": matrix, f"{name}.{index}.bias": bias.detach().numpy()}
        return arrays


def train(
    stack: Stack,
    draw_round: Callable[[], Round],
    rounds: int,
    loss: Callable[..., torch.Tensor],
    batch_size: int,
    others: Sequence[torch.Tensor] = (),
) -> None:
    """Each round is drawn afresh and seen once, under a learning rate that rises quickly and falls to nothing.

    `others` are parameters that the loss holds.
    """
    torch.set_num_threads(1)
    # Where the processor lacks it, half precision is ten times slower.
    is_halved = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    *hidden, last = stack.weights
    optimisers = [
        torch.optim.Muon(hidden, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([last, *stack.biases, *others], weight_decay=0),
    ]
    for number in range(rounds):
        columns, losses = draw_round(), []
        batches = torch.randperm(len(columns[0])).split(batch_size)[:-1]
        for step, rows in enumerate(batches):
            progress = (number + step / len(batches)) / rounds
            inputs, *targets = (torch.from_numpy(column)[rows] for column in columns)
            with torch.autocast("cpu", torch.bfloat16, enabled=is_halved):
                outputs = stack(inputs.bfloat16() if is_halved else inputs.float())
            terms = loss(outputs, *targets)
            terms.sum().backward()
            torch.nn.utils.clip_grad_norm_([*stack.parameters(), *others], 1)
            losses.append(terms.detach().numpy())
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = 4e-3 * min(0.05 + 50 * progress, 1, 1.25 * (1 - progress))
                optimiser.step()
                optimiser.zero_grad()
        print(f"round {number + 1}/{rounds}: {len(columns[0])} samples, {time.process_time():.0f} s, losses", end=" ")
        print(np.mean(losses, axis=0).round(4), flush=True)
