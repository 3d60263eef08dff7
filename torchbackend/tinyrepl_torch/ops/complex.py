"""Complex tensors, whose storage holds pairs of real numbers. Each op here is made of ops on the two parts, and no other reads them."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from .. import storage
from ..library import call
from ..table import ON_COMPLEX, direct, named, on_complex, on_tensors


def parts(x: Any, dtype: torch.dtype | None = None) -> tuple[Any, Any]:
    """The real and imaginary parts of a tensor or a number, as they are in the given complex type."""
    if not isinstance(x, Tensor):
        return x.real, x.imag
    re, im = storage.pairs(x).unbind(-1) if x.is_complex() else (x, torch.zeros_like(x))
    real = re.dtype if dtype is None else dtype.to_real()
    return re.to(real), (-im if x.is_conj() else im).to(real)


def _promoted(x: Any, y: Any) -> tuple[Any, ...]:
    dtype = torch.result_type(x, y)
    return *parts(x, dtype), *parts(y, dtype)


@on_tensors("complex")
def join(re: Tensor, im: Tensor) -> Tensor:
    re, im = torch.broadcast_tensors(re, im)
    z = storage.empty(re.shape, storage.row_major(re.shape), re.dtype.to_complex())
    storage.write(storage.pairs(z), call("Cat", -1, storage.read(re).Unsqueeze(-1), storage.read(im).Unsqueeze(-1)))
    return z


def copy(source: Tensor, target: Tensor) -> None:
    """Copies between tensors of which one at least is complex, and one at least is on the device."""
    if source.device != target.device and source.is_complex():
        moved = torch.view_as_complex(storage.pairs(source).to(target.device).contiguous())
        target.copy_(moved.conj() if source.is_conj() else moved)
    elif source.device != target.device:
        target.copy_(source.to(target.device))
    elif target.is_complex():
        re, im = parts(source)
        storage.pairs(target).copy_(torch.stack([re, -im if target.is_conj() else im], -1))
    else:
        target.copy_(source != 0 if target.dtype == torch.bool else parts(source)[0])


def _split(arg: Any) -> tuple[Any, Any]:
    """An argument as the op on each part gets it."""
    if isinstance(arg, list) and arg and all(isinstance(item, Tensor) for item in arg) and any(map(torch.is_complex, arg)):
        re, im = zip(*map(parts, arg), strict=True)
        return list(re), list(im)
    return parts(arg) if isinstance(arg, Tensor) and arg.is_complex() else (arg, arg)


def _linear(op: OpOverload, *args: Any, **kwargs: Any) -> Tensor:
    """An op that moves or adds up elements, all of which are complex."""
    if (dtype := kwargs.pop("dtype", None)) is not None:
        return op(args[0].to(dtype), *args[1:], **kwargs)
    return join(*(op(*part, **kwargs) for part in zip(*map(_split, args), strict=True)))


_LINEAR = """
    cat clone cumsum flip gather index index_add index_select mean neg reflection_pad1d repeat roll sum zero
    reflection_pad1d_backward select_backward slice_backward unfold_backward"""
for _op in named(_LINEAR):
    ON_COMPLEX[_op] = partial(_linear, _op)


@on_complex("constant_pad_nd")
def pad(x: Tensor, amounts: list[int], value: complex = 0) -> Tensor:
    return join(*(torch.constant_pad_nd(part, amounts, fill) for part, fill in zip(parts(x), parts(value), strict=True)))


@on_complex("fill")
def fill(x: Tensor, value: Any) -> Tensor:
    re, im = parts(value)
    zeros = torch.zeros_like(parts(x)[0])
    return join(zeros + re, zeros + im)


@on_complex("where.self")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    a, b, c, d = _promoted(x, y)
    return join(torch.where(condition, a, c), torch.where(condition, b, d))


@on_complex("add")
def add(x: Tensor, y: Any, alpha: complex = 1) -> Tensor:
    a, b, c, d = _promoted(x, y if alpha == 1 else y * alpha)
    return join(a + c, b + d)


@on_complex("sub")
def sub(x: Tensor, y: Any, alpha: complex = 1) -> Tensor:
    return add(x, y, -alpha)


@on_complex("rsub")
def subtract_from(x: Tensor, y: Any, alpha: complex = 1) -> Tensor:
    return add(x * -alpha, y)


def _product(times: Any, x: Any, y: Any) -> Tensor:
    a, b, c, d = _promoted(x, y)
    return join(times(a, c) - times(b, d), times(a, d) + times(b, c))


on_complex("mul")(partial(_product, torch.mul))
on_complex("mm bmm mv dot")(partial(_product, torch.matmul))


@on_complex("div.Tensor div.Scalar")
def divide(x: Any, y: Any) -> Tensor:
    a, b, c, d = _promoted(x, y if isinstance(y, Tensor) else x.new_full([], y, dtype=torch.result_type(x, y)))
    scale = torch.maximum(c.abs(), d.abs())  # so that no square overflows
    c, d = (torch.where(part.isinf(), part.sign(), part / scale) for part in (c, d))
    norm = (c * c + d * d) * scale
    return join(torch.where(scale == 0, a / scale, (a * c + b * d) / norm), torch.where(scale == 0, b / scale, (b * c - a * d) / norm))


@on_tensors("polar")
def polar(length: Tensor, angle: Tensor) -> Tensor:
    return join(length * angle.cos(), length * angle.sin())


@on_complex("pow.Tensor_Scalar")
def power(x: Tensor, exponent: complex) -> Tensor:
    if not isinstance(exponent, (int, float)):
        raise NotImplementedError("the tiny device has no complex exponents")
    return x * x if exponent == 2 else polar(x.abs() ** exponent, x.angle() * exponent)


@on_complex("exp")
def exp(x: Tensor) -> Tensor:
    re, im = parts(x)
    return join(re.exp() * im.cos(), torch.where(im == 0, im, re.exp() * im.sin()))  # a real number stays so, even if it overflows


@on_complex("eq")
def equal(x: Tensor, y: Any) -> Tensor:
    a, b, c, d = _promoted(x, y)
    return (a == c) & (b == d)


on_complex("ne")(lambda x, y: ~equal(x, y))
on_complex("abs")(lambda x: torch.hypot(*parts(x)))
on_complex("angle")(lambda x: torch.atan2(*reversed(parts(x))))
on_complex("sgn")(lambda x: torch.where(x == 0, x, x / x.abs()))
on_complex("reciprocal")(lambda x: divide(1, x))
on_complex("masked_fill")(lambda x, mask, value: where(mask, fill(x, value), x))
on_complex("_conj_physical")(lambda x: join(parts(x)[0], -parts(x)[1]))
direct("conj_physical_.default")(lambda x: x.copy_(x.conj_physical()))
direct("conj_physical.out")(lambda x, *, out: out.resize_(x.shape).copy_(x.conj_physical()))
