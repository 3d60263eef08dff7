"""Ops that move elements: joins, padding, indexing, gathers and scatters."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..library import Array, call, full, positions, zeros
from ..table import on_arrays, on_tensors

on_arrays("flip")(lambda x, dims: x.Flip(*dims) if dims and x.rank else x)
on_arrays("tril")(partial(call, "Tril"))
on_arrays("triu")(partial(call, "Triu"))
on_arrays("nonzero")(partial(call, "Nonzero"))
on_arrays("masked_select")(partial(call, "MaskedSelect"))
on_arrays("repeat")(lambda x, counts: x.Repeat(*counts))
on_arrays("constant_pad_nd")(lambda x, amounts, value: x.Pad(amounts, call("Fill", value)))
on_arrays("reflection_pad1d reflection_pad2d reflection_pad3d")(lambda x, amounts: x.Pad(amounts, call("Reflect")))
on_arrays("replication_pad1d replication_pad2d replication_pad3d")(lambda x, amounts: x.Pad(amounts, call("Replicate")))


def _with_axis(x: Any) -> Any:
    return x.reshape([1]) if isinstance(x, Array) and x.rank == 0 else x


@on_arrays("cat")
def cat(xs: list[Array], dim: int) -> Array:
    joined = [x for x in xs if x.shape != [0]]  # PyTorch lets an empty vector join anything
    return call("Cat", dim, *joined) if joined else xs[0]


@on_arrays("slice_scatter")
def slice_scatter(x: Array, source: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    span = range(x.shape[dim])[start:end:step]
    if source.shape != (shape := [len(span) if axis == dim % x.rank else size for axis, size in enumerate(x.shape)]):
        raise RuntimeError(f"slice_scatter: the source has shape {source.shape}, but the slice has {shape}")
    if step != 1 or not span:
        return x.Put(source, *_subscripts([None] * (dim % x.rank)), call("Slice", start, end, step))
    before, _, after = x.Split(dim, span.start, len(span), x.shape[dim] - span.stop)
    return cat([before, source.cast(x.dtype), after], dim)


@on_arrays("select_scatter")
def select_scatter(x: Array, source: Array, dim: int, index: int) -> Array:
    start = range(x.shape[dim])[index]
    return slice_scatter(x, source.Unsqueeze(dim), dim, start, start + 1, 1)


on_arrays("slice_backward")(lambda grad, shape, *where: slice_scatter(zeros(shape, grad.dtype), grad, *where))
on_arrays("select_backward")(lambda grad, shape, *where: select_scatter(zeros(shape, grad.dtype), grad, *where))


@on_arrays("index_select")
def index_select(x: Array, dim: int, index: Array) -> Array:
    return x.IndexSelect(dim, index) if x.rank else _with_axis(x).IndexSelect(0, index).reshape([])


@on_arrays("gather")
def gather(x: Array, dim: int, index: Array, sparse_grad: bool) -> Array:
    return x.Gather(dim, index) if index.size else zeros(index.shape, x.dtype)


def _scatter(method: str, x: Array, dim: int, index: Array, source: Any, *more: object) -> Array:
    return call(method, x, dim, index, source, *more) if index.size else x


on_arrays("scatter.src scatter.value")(partial(_scatter, "Scatter"))
on_arrays("scatter_add")(partial(_scatter, "ScatterAdd"))


@on_arrays("scatter_reduce.two scatter.reduce scatter.value_reduce")
def scatter_reduce(x: Array, dim: int, index: Array, source: Any, how: str, include_self: bool = True) -> Array:
    how = {"add": "sum", "multiply": "prod"}.get(how, how)
    return _scatter("ScatterReduce", x, dim, index, source, how, *[call("ExcludeSelf")] * (not include_self))


@on_arrays("index_reduce")
def index_reduce(x: Array, dim: int, index: Array, source: Array, how: str, include_self: bool) -> Array:
    source = _with_axis(source)
    index = index.reshape([index.size if axis == dim % source.rank else 1 for axis in range(source.rank)])
    return scatter_reduce(x, dim, index.expand(source.shape), source, how, include_self)


@on_arrays("index_add")
def index_add(x: Array, dim: int, index: Array, source: Array, alpha: float) -> Array:
    return index_reduce(x, dim, index, source if alpha == 1 else source.Mul(full([], alpha, x.dtype)), "sum", True)


def _subscripts(indices: list[Array | None]) -> list[object]:
    return [
        call("Slice", None, None, None) if index is None else index.cast(torch.bool) if index.dtype == torch.uint8 else index
        for index in indices
    ]


@on_arrays("index.Tensor")
def index(x: Array, indices: list[Array | None]) -> Array:
    return x.Index(*_subscripts(indices))


@on_arrays("index_put _index_put_impl")
def index_put(x: Array, indices: list[Array | None], values: Array, accumulate: bool, unsafe: bool = False) -> Array:
    if not accumulate:
        return x.Put(values, *_subscripts(indices))
    places = index(positions(x.shape), indices)
    values = values.reshape(values.shape[max(values.rank - places.rank, 0) :]).expand(places.shape)
    return x.reshape([x.size]).ScatterAdd(0, places.reshape([places.size]), values.reshape([places.size])).reshape(x.shape)


@on_tensors("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).reshape(x.shape)


@on_arrays("masked_scatter")
def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    shape = torch.broadcast_shapes(x.shape, mask.shape)
    mask = mask.expand(shape).Flatten()
    places = call("Where", mask, mask.CumSum(0), 0)  # from 1, so that too short a source is an index out of range
    return call("Where", mask, source.Flatten().Pad([1, 0]).IndexSelect(0, places), x.expand(shape).Flatten()).reshape(shape)


@on_arrays("embedding_dense_backward")
def embedding_backward(grad: Array, indices: Array, count: int, padding: int, by_frequency: bool) -> Array:
    indices, grad = indices.reshape([indices.size, 1]), grad.reshape([indices.size, grad.shape[-1]])
    if padding >= 0:
        grad = call("Where", indices.Eq(padding), 0, grad)
    total = zeros([count, grad.shape[1]], grad.dtype).ScatterAdd(0, indices.expand(grad.shape), grad)
    return total.Div(zeros([count, 1], grad.dtype).ScatterAdd(0, indices, 1).Maximum(1)) if by_frequency else total


@on_arrays("repeat_interleave.Tensor")
def repeat_interleave(counts: Array, total: int | None) -> Array:
    return positions(counts.shape).RepeatInterleave(0, *counts.Ints()).cast(counts.dtype) if counts.size else counts
