"""Ops that find where values lie among others, and count them."""

import torch
from torch import Tensor

from ..library import Array, call, zeros
from ..table import on_arrays, on_tensors


@on_arrays("searchsorted.Tensor")
def searchsorted(bounds: Array, x: Array, int32: bool, right: bool, side: str | None, order: Array | None) -> Array:
    if order is not None:
        bounds = bounds.Gather(-1, order)
    return bounds.SearchSorted(x, *[call("Right")] * (right or side == "right"))


@on_tensors("searchsorted.Scalar")
def search_number(bounds: Tensor, x: float, int32: bool, right: bool, side: str | None, order: Tensor | None) -> Tensor:
    value = bounds.new_full((), x, dtype=torch.result_type(bounds, x))
    return torch.searchsorted(bounds, value, out_int32=int32, right=right, side=side, sorter=order)


@on_tensors("bucketize.Tensor")
def bucketize(x: Tensor, bounds: Tensor, int32: bool, right: bool) -> Tensor:
    return torch.searchsorted(bounds, x, out_int32=int32, right=right)


@on_arrays("bincount")
def bincount(x: Array, weights: Array | None, least: int) -> Array:
    return x.Bincount(call("MinLength", least), *([call("Weight", weights)] if weights is not None and x.size else []))


def _asked(results: list[Array], inverse: bool, counts: bool) -> list[Array]:
    """An empty vector stands for a result that was not asked for."""
    return [result if wanted else zeros([0], torch.int64) for result, wanted in zip(results, (True, inverse, counts), strict=True)]


on_arrays("_unique")(lambda x, in_order, inverse: _asked(x.Unique(), inverse, False)[:2])
on_arrays("_unique2")(lambda x, in_order, inverse, counts: _asked(x.Unique(), inverse, counts))
on_arrays("unique_dim")(lambda x, dim, in_order, inverse, counts: x.UniqueAlong(dim))


@on_arrays("unique_consecutive")
def unique_consecutive(x: Array, inverse: bool, counts: bool, dim: int | None) -> list[Array]:
    if dim is not None and x.rank:
        return list(x.UniqueConsecutive(dim))
    values, places, sizes = x.reshape([x.size]).UniqueConsecutive(0)
    return _asked([values, places.reshape(x.shape), sizes], inverse, counts)
