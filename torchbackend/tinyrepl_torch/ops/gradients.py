"""Backward ops that are Go's gradient of the forward op."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import storage
from ..library import call
from ..table import on_tensors

aten = torch.ops.aten


def pull_back(forward: Callable[..., Tensor], grad: Tensor, *inputs: Tensor) -> list[Tensor]:
    """Returns the gradients of the inputs, given that of forward(*inputs)."""
    leaves = [storage.read(x).Detach().SetRequiresGrad(True) for x in inputs]
    result = storage.read(forward(*map(storage.wrap, leaves)))
    return [storage.wrap(x.Detach()) for x in call("VJP", result, storage.read(grad).cast(result.dtype), *leaves)]


def transpose(forward: Callable[[Tensor], Tensor], grad: Tensor, shape: Any) -> Tensor:
    """pull_back for a linear function, whose gradient does not depend on its input."""
    return pull_back(forward, grad, grad.new_zeros(shape))[0]


def _from_input(op: Any, grad: Tensor, x: Tensor, *args: object) -> Tensor:
    return transpose(lambda x: op(x, *args), grad, x.shape)


def _from_size(op: Any, grad: Tensor, size: list[int], shape: list[int], *args: object) -> Tensor:
    return transpose(lambda x: op(x, size, *args), grad, shape)


def _adaptive(op: Any, rank: int, grad: Tensor, x: Tensor) -> Tensor:
    return _from_input(op, grad, x, grad.shape[-rank:])


def _unpool(rank: int, grad: Tensor, x: Tensor, *args: Any) -> Tensor:
    """The last argument is the place of each maximum in its plane."""
    return torch.zeros_like(x).flatten(-rank).scatter_add(-1, args[-1].flatten(-rank), grad.flatten(-rank)).reshape(x.shape)


def _add_backward(forwards: str, rule: Callable[..., Tensor]) -> None:
    for name in forwards.split():
        on_tensors(f"{name}_backward")(partial(rule, getattr(aten, name).default))


_add_backward("avg_pool2d avg_pool3d replication_pad1d replication_pad2d replication_pad3d", _from_input)
_add_backward("upsample_nearest1d upsample_nearest2d upsample_nearest3d", _from_size)
_add_backward("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", _from_size)
_add_backward("upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d", _from_size)
for _rank in 2, 3:
    on_tensors(f"_adaptive_avg_pool{_rank}d_backward")(partial(_adaptive, getattr(aten, f"_adaptive_avg_pool{_rank}d"), _rank))
    on_tensors(f"adaptive_max_pool{_rank}d_backward")(partial(_unpool, _rank))
on_tensors("max_pool3d_with_indices_backward")(partial(_unpool, 3))


@on_tensors("max_pool2d_with_indices_backward")
def max_pool_backward(grad: Tensor, x: Tensor, *args: Any) -> Tensor:
    return pull_back(lambda x: aten.max_pool2d_with_indices(x, *args[:-1])[0], grad, x)[0]


@on_tensors("gelu_backward")
def gelu_backward(grad: Tensor, x: Tensor, approximate: str) -> Tensor:
    return pull_back(lambda x: aten.gelu(x, approximate=approximate), grad, x)[0]


@on_tensors("convolution_backward")
def convolution_backward(grad: Tensor, x: Tensor, weight: Tensor, bias_sizes: object, *args: Any) -> list[Tensor | None]:
    *settings, wanted = args
    return [
        transpose(lambda x: aten.convolution(x, weight, None, *settings), grad, x.shape) if wanted[0] else None,
        transpose(lambda weight: aten.convolution(x, weight, None, *settings), grad, weight.shape) if wanted[1] else None,
        grad.sum([0, *range(2, grad.dim())]) if wanted[2] else None,
    ]


@on_tensors("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    grad: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, log_mass: Tensor,
    dropout: float, causal: bool, mask: Tensor | None, scale: float | None,
) -> list[Tensor]:  # fmt: skip
    forward = aten._scaled_dot_product_flash_attention_for_cpu
    return pull_back(lambda *qkv: forward(*qkv, dropout, causal, attn_mask=mask, scale=scale)[0], grad, q, k, v)


@on_tensors("_cdist_backward")
def distances_backward(grad: Tensor, x: Tensor, y: Tensor, p: float, distances: Tensor) -> Tensor:
    return pull_back(lambda x: aten._cdist_forward(x, y, p, None), grad, x)[0]
