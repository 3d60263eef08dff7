"""Products, convolution, pooling, distances and batch norm."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ..library import Array, Handle, call
from ..table import direct, named, on_arrays, on_tensors


@on_arrays("mm.default bmm.default dot mv")
def matmul(x: Array, y: Array) -> Array:
    if x.dtype != y.dtype:
        raise RuntimeError(f"expected both factors to have the same dtype, but got {x.dtype} and {y.dtype}")
    return x.MatMul(y)


@on_arrays("addmm.default baddbmm.default addmv")
def add_product(start: Array, x: Array, y: Array, beta: float, alpha: float) -> Array:
    if not x.dtype.is_floating_point:
        alpha, beta = int(alpha), int(beta)
    product = matmul(x, y) if alpha == 1 else matmul(x, y).Mul(alpha)
    return product if beta == 0 else product.Add(start if beta == 1 else start.Mul(beta))


@on_tensors("addbmm")
def addbmm(start: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.addmm(start, x.transpose(0, 1).flatten(1), y.flatten(0, 1), beta=beta, alpha=alpha)


def options(**given: list[int] | int | bool | None) -> list[Handle]:
    """Go's options of the given names, but for those that are off or empty."""
    return [
        call(name, *([] if value is True else value if isinstance(value, list) else [value]))
        for name, value in given.items()
        if value
    ]


@on_arrays("convolution")
def convolution(
    x: Array, weight: Array, bias: Array | None,
    stride: list[int], padding: list[int], dilation: list[int], transposed: bool, output_padding: list[int], groups: int,
) -> Array:  # fmt: skip
    if x.dtype != weight.dtype:
        raise RuntimeError(f"input type ({x.dtype}) and weight type ({weight.dtype}) should be the same")
    chosen = options(Stride=stride, Padding=padding, Dilation=dilation, Groups=groups, OutputPadding=transposed and output_padding)
    return call(f"Conv{'Transpose' * transposed}{weight.rank - 2}d", x, weight, bias, *chosen)


@on_arrays("max_pool2d_with_indices")
def max_pool(x: Array, kernel: list[int], stride: list[int], padding: list[int], dilation: list[int], ceil: bool) -> Array:
    return x.MaxPool2dWithIndices(1, *options(Kernel=kernel, Stride=stride, Padding=padding, Dilation=dilation, CeilMode=ceil))


def _avg_pool(
    rank: int, x: Array, kernel: list[int], stride: list[int], padding: list[int], ceil: bool, count_padding: bool, divisor: int | None
) -> Array:
    chosen = options(Kernel=kernel, Stride=stride, Padding=padding, CeilMode=ceil, ExcludePadding=not count_padding)
    means = call(f"AvgPool{rank}d", x, 1, *chosen)
    if divisor is None:
        return means
    # With zeros out to the end of the last window, every mean is over a whole one.
    kernel, stride, padding = (sizes * (rank // len(sizes)) for sizes in (kernel, stride or kernel, padding))
    amounts = []
    for axis in range(-1, -rank - 1, -1):
        amounts += [padding[axis], (means.shape[axis] - 1) * stride[axis] + kernel[axis] - padding[axis] - x.shape[axis]]
    return _avg_pool(rank, x.Pad(amounts), kernel, stride, [0], False, True, None).Mul(math.prod(kernel) / divisor)


on_arrays("avg_pool2d")(partial(_avg_pool, 2))
on_arrays("avg_pool3d")(partial(_avg_pool, 3))
on_arrays("_adaptive_avg_pool2d _adaptive_avg_pool3d")(lambda x, sizes: x.AdaptiveAvgPool(*sizes))


@on_tensors("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(x: Tensor, sizes: list[int]) -> list[Tensor]:
    """Gathers windows of one size, in which a shorter one repeats its last element."""
    rank, places = len(sizes), x.new_zeros((), dtype=torch.int64)
    for axis, (length, size) in enumerate(zip(x.shape[-rank:], sizes, strict=True)):
        spans = [range(i * length // size, -(-(i + 1) * length // size)) for i in range(size)]
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = size, max(map(len, spans))
        along = [[min(span.start + i, span[-1]) for i in range(shape[rank + axis])] for span in spans]
        places = places * length + places.new_tensor(along).reshape(shape)
    windows = places.flatten(rank)
    values, winners = x.flatten(-rank)[..., windows].max(-1)
    return [values, windows.expand(*values.shape, -1).gather(-1, winners.unsqueeze(-1)).squeeze(-1)]


@on_tensors("_cdist_forward")
def distances(x: Tensor, y: Tensor, p: float, compute_mode: object) -> Tensor:
    gaps = x.unsqueeze(-2) - y.unsqueeze(-3)
    return torch.linalg.vector_norm(gaps, p if gaps.numel() else 1, -1)


@on_tensors("_pdist_forward")
def pairwise_distances(x: Tensor, p: float) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1, device="cpu")
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@on_arrays("binary_cross_entropy")
def binary_cross_entropy(p: Array, target: Array, weight: Array | None, reduction: int) -> Array:
    """PyTorch's decomposition does not check that it gets probabilities."""
    terms = p.BinaryCrossEntropy(target.reshape(p.shape), call("NoReduction"))
    if weight is not None:
        terms = terms.Mul(weight)
    return terms if reduction == 0 else terms.Mean() if reduction == 1 else terms.Sum()


def _batch_norm(decomposition: Callable[..., Any], *args: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Like the CPU, returns no statistics outside training."""
    (y, mean, inverse_std), training = decomposition(*args), args[5]
    return (y, mean, inverse_std) if training else (y, y.new_empty(0), y.new_empty(0))


for _name in "native_batch_norm.default", "_native_batch_norm_legit.default":
    direct(_name)(partial(_batch_norm, decomposition_table[next(named(_name))]))
