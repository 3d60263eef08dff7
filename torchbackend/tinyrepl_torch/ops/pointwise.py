"""Ops that work an element at a time."""

from functools import partial
from typing import Any

import torch

from .. import storage
from ..library import Array, call, full
from ..table import on_arrays, on_tensors

# The ops that are one Go method, with the same arguments.
_SAME_NAME = """
    abs acos acosh asin asinh atan atan2 atanh ceil cos cosh digamma erf exp exp2 expm1 floor lgamma log log10 log1p log2
    mish neg reciprocal rsqrt sigmoid sin sinh sqrt tan tanh trunc mul maximum minimum fmod lerp"""
_METHODS = {
    **{name: name.capitalize() for name in _SAME_NAME.split()},
    "round.default": "Round", "isnan": "IsNaN", "isinf": "IsInf", "copysign": "CopySign", "logaddexp": "LogAddExp",
    "remainder": "Mod", "floor_divide": "FloorDiv", "div.Tensor div.Scalar": "Div",
    "pow": "Pow", "bitwise_not": "Not",
    "bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor",
    "bitwise_left_shift __lshift__": "Shl", "bitwise_right_shift __rshift__": "Shr",
    "relu": "ReLU", "silu": "SiLU", "hardsigmoid": "HardSigmoid", "hardswish": "HardSwish", "leaky_relu": "LeakyReLU",
    "clamp": "Clamp",
}  # fmt: skip
for _names, _method in _METHODS.items():
    on_arrays(_names)(partial(call, _method))

on_arrays("where.self")(partial(call, "Where"))
on_arrays("masked_fill")(lambda x, mask, value: x.expand(torch.broadcast_shapes(x.shape, mask.shape)).MaskedFill(mask, value))
on_arrays("clamp_min")(lambda x, low: x.Clamp(low, None))
on_arrays("clamp_max")(lambda x, high: x.Clamp(None, high))
on_arrays("sign")(lambda x: x if x.dtype == torch.bool else x.Sign())
on_arrays("gelu")(lambda x, approximate: x.GELUTanh() if approximate == "tanh" else x.GELU())
on_arrays("fmax")(lambda x, y: call("Where", x.Ge(y).Or(y.IsNaN()), x, y))
on_arrays("fmin")(lambda x, y: call("Where", x.Le(y).Or(y.IsNaN()), x, y))
on_arrays("signbit")(lambda x: full(x.shape, 1, torch.float32).CopySign(x).Lt(0))
on_arrays("angle")(lambda x: call("Where", x.IsNaN(), x, x.Lt(0).cast(x.dtype).Mul(torch.pi)))
on_arrays("hardshrink_backward softshrink_backward")(lambda grad, x, bound: call("Where", x.Abs().Le(bound), 0, grad))


def _compare(method: str, x: Array, y: Any) -> Array:
    """Like PyTorch, wraps an integer that the type of x cannot hold."""
    if type(y) is int and x.dtype != torch.bool and not x.dtype.is_floating_point and x.dtype.itemsize < 8:
        y = full([], y, torch.int64).cast(x.dtype)
    return call(method, x, y)


for _method in "Eq", "Ne", "Lt", "Le", "Gt", "Ge":
    on_arrays(_method.lower())(partial(_compare, _method))


def _scaled(value: Any, alpha: float, beside: Array) -> Any:
    if alpha == 1:
        return value
    if not isinstance(value, Array):
        return value * alpha
    if beside.dtype.is_floating_point:  # the product must not be rounded to a narrower type than the sum's
        value = value.cast(torch.promote_types(value.dtype, beside.dtype))
    return value.Mul(bool(alpha) if value.dtype == beside.dtype == torch.bool else alpha)


@on_arrays("add")
def add(x: Array, y: Any, alpha: float) -> Array:
    return x.Add(_scaled(y, alpha, x))


@on_arrays("sub")
def sub(x: Array, y: Any, alpha: float) -> Array:
    return x.Sub(_scaled(y, alpha, x))


@on_arrays("div.Tensor_mode div.Scalar_mode")
def divide(x: Array, y: Any, rounding: str | None) -> Array:
    return call({None: "Div", "floor": "FloorDiv", "trunc": "TruncDiv"}[rounding], x, y)


@on_tensors("polygamma")
def polygamma(n: int, x: torch.Tensor) -> Array:
    return storage.read(x if x.is_floating_point() else x.to(torch.get_default_dtype())).Polygamma(n)


@on_arrays("round.decimals")
def round_decimals(x: Array, decimals: int) -> Array:
    scale = 10.0 ** abs(decimals)
    return x.Mul(scale).Round().Div(scale) if decimals >= 0 else x.Div(scale).Round().Mul(scale)


@on_arrays("hypot")
def hypot(x: Array, y: Array) -> Array:
    small, large = x.Abs().Minimum(y.Abs()), x.Abs().Maximum(y.Abs())
    length = call("Where", large.Eq(0), large, small.Div(large).Square().Add(1).Sqrt().Mul(large))  # no square overflows
    return call("Where", x.IsInf().Or(y.IsInf()), torch.inf, length)
