"""Completes the table from PyTorch's decompositions, and gives its ops to the dispatcher with their in-place and out= forms."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from . import ops, storage  # noqa: F401  (ops fills the table)
from .kernels import Kernel, functional, in_place, missing, with_out
from .table import ON_COMPLEX, TABLE, Entry, Way, has_kernel, overloads, reaches_devices

_log = os.environ.get("TINY_TORCH_DEBUG", "0") not in ("", "0")
_aten, _everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")


def log_ops(on: bool = True) -> None:
    """Prints each op that reaches the device on stderr, or stops doing so."""
    global _log
    _log = on


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, list):
        return f"[{', '.join(map(_describe, value))}]"
    return "storage" if isinstance(value, (torch.UntypedStorage, torch.TypedStorage)) else repr(value)


def _register(op: OpOverload, way: Way, kernel: Kernel) -> None:
    def run(*args: Any, **kwargs: Any) -> Any:
        if _log:
            shown = [*map(_describe, args), *(f"{name}={_describe(value)}" for name, value in kwargs.items())]
            print(f"tiny: {op}({', '.join(shown)}) {way.value}", file=sys.stderr)
        storage.bound_graph()
        return kernel(*args, **kwargs)

    _aten.impl(op, run, "PrivateUse1")
    if way is Way.BEFORE_AUTOGRAD:
        _aten.impl(op, run, "AutogradPrivateUse1")


def _base(op: OpOverload) -> str:
    return op._schema.name.removeprefix("aten::")


def _needs_kernel(op: OpOverload) -> bool:
    """Whether op computes something itself. PyTorch builds the others out of further ops on any device."""
    if op.namespace != "aten" or not reaches_devices(op) or op._schema.is_mutable or op.is_view:
        return False
    return any(has_kernel(sibling, "CPU") for sibling in overloads(_base(op)) + overloads(_base(op) + "_"))


def _inputs(op: OpOverload) -> list[tuple[str, str]]:
    return [(parameter.name, str(parameter.type)) for parameter in op._schema.arguments if not parameter.is_out]


def _variants(op: OpOverload, compute: Kernel) -> Iterator[tuple[OpOverload, Kernel]]:
    """The ops that take the arguments of op, and write its result into the first or into out."""
    name, inputs = _base(op).removesuffix("_functional"), _inputs(op)
    no_options = [item for item in inputs if item[0] not in ("dtype", "layout", "device", "pin_memory")]
    for other in overloads(f"__i{name[2:]}" if name.startswith("__") else f"{name}_"):
        if _inputs(other) == inputs and torch.Tag.inplace_view not in other.tags:
            yield other, in_place(other, compute)
    for other in overloads(name):
        outs = [parameter for parameter in other._schema.arguments if parameter.is_out]
        if outs and all(str(out.type) == "Tensor" for out in outs) and _inputs(other) in (inputs, no_options):
            yield other, with_out(other, op, compute)


def _refuse(op: OpOverload, *args: object, **kwargs: object) -> None:
    raise missing(op)


def register() -> None:
    for op, decomposition in decomposition_table.items():
        if isinstance(op, OpOverload) and op not in TABLE and _needs_kernel(op):
            TABLE[op] = Entry(Way.DECOMPOSED, decomposition)
    for op, function in ON_COMPLEX.items():
        TABLE.setdefault(op, Entry(Way.TENSORS, function))
    kernels: dict[OpOverload, tuple[Way, Kernel]] = {}
    for op, entry in TABLE.items():
        if entry.way in (Way.DIRECT, Way.BEFORE_AUTOGRAD):
            kernels[op] = entry
            continue
        kernels[op] = entry.way, functional(op, entry)
        for other, variant in _variants(op, kernels[op][1]):
            kernels.setdefault(other, (entry.way, variant))
    for op, (way, kernel) in kernels.items():
        _register(op, way, kernel)
    for key in "Conjugate", "Negative":  # or PyTorch would resolve such a view into a copy, and the write would go to that
        _aten.impl("_copy_from", torch.library.fallthrough_kernel, key)
    _everything.fallback(_refuse, "PrivateUse1")
