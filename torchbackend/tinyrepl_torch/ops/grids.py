"""Sampling images and volumes at the points of a grid."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..library import Array, call
from ..table import on_arrays, on_tensors
from .gradients import pull_back


@on_arrays("grid_sampler_2d grid_sampler_3d")
def grid_sample(x: Array, grid: Array, mode: int, padding: int, align: bool) -> Array:
    options = [[], ["Replicate"], ["Reflect"]][padding] + ["AlignCorners"] * align
    return x.GridSample(grid, call("Interpolation", ["bilinear", "nearest", "bicubic"][mode]), *map(call, options))


def _backward(forward: Any, grad: Tensor, x: Tensor, grid: Tensor, *args: object) -> list[Tensor]:
    return pull_back(lambda x, grid: forward(x, grid, *args[:-1]), grad, x, grid)


on_tensors("grid_sampler_2d_backward")(partial(_backward, torch.ops.aten.grid_sampler_2d))
on_tensors("grid_sampler_3d_backward")(partial(_backward, torch.ops.aten.grid_sampler_3d))
on_arrays("affine_grid_generator")(lambda theta, size, align: theta.AffineGrid(size, *[call("AlignCorners")] * align))
