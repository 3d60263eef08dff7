"""Factorisations, solvers and the CTC loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import storage
from ..kernels import on_cpu
from ..library import Array, call, tracing, upload, zeros
from ..table import TABLE, Entry, Function, Way, named, on_arrays
from .network import options


def _or_on_cpu(op: OpOverload, function: Callable[..., Any], *args: Any) -> Any:
    try:
        results = function(*tree_map_only(Tensor, storage.read, args))
        if not tracing():
            call("Realize", *tree_leaves(results))
        return results
    except RuntimeError:
        if tracing():
            raise
    given = list(zip(op._schema.arguments, args, strict=True))
    return on_cpu(op, [x for parameter, x in given if not parameter.kwarg_only], {parameter.name: x for parameter, x in given if parameter.kwarg_only})


def if_regular(names: str) -> Callable[[Function], Function]:
    """Like on_arrays, but computed at once. What Go refuses, such as a singular matrix, is left to the CPU, which may have an answer for it."""

    def add(function: Function) -> Function:
        TABLE.update({op: Entry(Way.TENSORS, partial(_or_on_cpu, op, function)) for op in named(names)})
        return function

    return add


def _flipped(x: Array, flip: bool = True) -> Array:
    return x.Transpose(-1, -2) if flip else x


def _no_faults(a: Array) -> Array:
    return zeros(a.shape[:-2], torch.int32)


def _nothing(like: Array) -> Array:
    return zeros([0], like.dtype)


@if_regular("linalg_cholesky_ex")
def cholesky(a: Array, upper: bool, check_errors: bool) -> tuple[Array, Array]:
    return _flipped(_flipped(a, upper).Cholesky(), upper), _no_faults(a)


@if_regular("cholesky")
def cholesky_alone(a: Array, upper: bool) -> Array:
    return cholesky(a, upper, True)[0]


@if_regular("cholesky_solve")
def cholesky_solve(b: Array, factor: Array, upper: bool) -> Array:
    return b.CholeskySolve(_flipped(factor, upper))


@if_regular("cholesky_inverse")
def cholesky_inverse(factor: Array, upper: bool) -> Array:
    return cholesky_solve(call("Eye", factor.shape[-1]).cast(factor.dtype), factor, upper)


@if_regular("linalg_inv_ex")
def inverse(a: Array, check_errors: bool) -> tuple[Array, Array]:
    return a.Inverse(), _no_faults(a)


@if_regular("linalg_solve_triangular")
def solve_triangular(a: Array, b: Array, upper: bool, left: bool, unit: bool) -> Array:
    x = _flipped(a, not left).SolveTriangular(_flipped(b, not left), *options(Upper=upper == left, UnitTriangular=unit))
    return _flipped(x, not left)


@if_regular("triangular_solve")
def triangular_solve(b: Array, a: Array, upper: bool, transpose: bool, unit: bool) -> tuple[Array, Array]:
    x = solve_triangular(_flipped(a, transpose), b, upper != transpose, True, unit)
    return x, a.Expand(*x.shape[:-2], *a.shape[-2:])


@if_regular("linalg_lu_factor_ex")
def lu_factor(a: Array, pivot: bool, check_errors: bool) -> tuple[Array, Array, Array]:
    if not pivot:
        raise RuntimeError("the tiny device factors only with pivots")
    lu, pivots = a.LUFactor()
    if a.size == 0:
        return lu, pivots, _no_faults(a)
    is_zero = lu.Diagonal(0, -2, -1).Eq(0).cast(torch.int32)
    faults = is_zero.ArgMax(-1).Add(1).Mul(is_zero.Max(-1)).cast(torch.int32)
    if check_errors:
        torch.ops.aten._linalg_check_errors(storage.wrap(faults), "torch.linalg.lu_factor_ex", is_matrix=a.rank == 2)
    return lu, pivots, faults


@if_regular("linalg_lu_solve")
def lu_solve(lu: Array, pivots: Array, b: Array, left: bool, adjoint: bool) -> Array:
    return _flipped(lu.LUSolve(pivots, _flipped(b, not left), *options(Adjoint=adjoint == left)), not left)


@if_regular("_linalg_solve_ex")
def solve(a: Array, b: Array, left: bool, check_errors: bool) -> tuple[Array, ...]:
    lu, pivots = a.LUFactor()
    if b.rank == 1 or b.shape == a.shape[:-1]:
        return lu_solve(lu, pivots, b.Unsqueeze(-1), left, False).Squeeze(-1), lu, pivots, _no_faults(a)
    return lu_solve(lu, pivots, b, left, False), lu, pivots, _no_faults(a)


def _determinant(name: str, a: Tensor) -> tuple[Array, ...]:
    """PyTorch's gradient takes the factors to be those of the transpose if a is contiguous."""
    x = _flipped(storage.read(a), a.is_contiguous())
    return *tree_leaves(call(name, x)), *x.LUFactor()


for _op, _name in zip(named("_linalg_det _linalg_slogdet"), ("Det", "SlogDet"), strict=True):
    TABLE[_op] = Entry(Way.TENSORS, partial(_determinant, _name))


@on_arrays("linalg_qr")
def qr(a: Array, mode: str) -> tuple[Array, Array]:
    q, r = a.QR(*options(FullMatrices=mode == "complete"))
    return _nothing(a) if mode == "r" else q, r


def _only_values(vectors: bool) -> None:
    if vectors:
        raise NotImplementedError("the tiny device leaves singular vectors and eigenvectors to the CPU, whose signs differ from its own")


@if_regular("_linalg_svd")
def svd(a: Array, full: bool, vectors: bool, driver: str | None) -> tuple[Array, Array, Array]:
    _only_values(vectors)
    return _nothing(a), a.SVD()[1], _nothing(a)


@if_regular("_linalg_eigh")
def eigh(a: Array, triangle: str, vectors: bool) -> tuple[Array, Array]:
    _only_values(vectors)
    return _flipped(a, triangle.upper() == "U").Eigh()[0], _nothing(a)


def _ctc_losses(logs: Array, targets: Array, frames: list[int], counts: list[int], blank: int, zero_infinity: bool) -> Array:
    lengths = (upload(torch.tensor(numbers, dtype=torch.int64, device="cpu")) for numbers in (frames, counts))
    return logs.CTCLoss(targets, *lengths, call("Blank", blank), *options(NoReduction=True, ZeroInfinity=zero_infinity))


@if_regular("_ctc_loss.default")
def ctc_loss(logs: Array, targets: Array, frames: list[int], counts: list[int], blank: int, zero_infinity: bool) -> tuple[Array, Array]:
    """The second result is for PyTorch's own gradient, and ours does not read it."""
    unread = zeros([logs.shape[1], logs.shape[0], 2 * max(counts, default=0) + 1], logs.dtype)
    return _ctc_losses(logs, targets, frames, counts, blank, False), unread


@if_regular("_ctc_loss_backward.default")
def ctc_loss_backward(
    grad: Array, logs: Array, targets: Array, frames: list[int], counts: list[int], losses: Array, unread: Array, blank: int, zero_infinity: bool
) -> Array:
    leaf = logs.Detach().SetRequiresGrad(True)
    return call("VJP", _ctc_losses(leaf, targets, frames, counts, blank, zero_infinity), grad, leaf)[0].Detach()
