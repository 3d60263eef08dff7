"""The table of how each ATen op is computed, which the modules of ops fill."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import torch
from torch._ops import OpOverload

Function = TypeVar("Function", bound=Callable[..., Any])


class Way(Enum):
    ARRAYS = "on arrays"  # the function gets every argument by position, with arrays for tensors
    TENSORS = "on tensors"  # the same with the tensors themselves, on which it calls other ops
    DECOMPOSED = "decomposed"  # by PyTorch
    CPU = "on the CPU"
    DIRECT = "direct"  # the function is the whole kernel
    BEFORE_AUTOGRAD = "before autograd"  # the same, and autograd differentiates the ops that it calls


class Entry(NamedTuple):
    way: Way
    function: Callable[..., Any]


TABLE: dict[OpOverload, Entry] = {}
ON_COMPLEX: dict[OpOverload, Callable[..., Any]] = {}  # what computes an op instead if an argument is complex


def has_kernel(op: OpOverload, key: str) -> bool:
    return torch._C._dispatch_has_kernel(op.name()) and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)


def reaches_devices(op: OpOverload) -> bool:
    """Whether op gets to a device as it is. PyTorch takes the others apart before autograd."""
    if not torch._C._dispatch_has_kernel(op.name()):
        return False
    return not has_kernel(op, "CompositeImplicitAutograd")


def overloads(name: str) -> list[OpOverload]:
    packet = getattr(torch.ops.aten, name, None)
    return [op for overload in packet.overloads() if reaches_devices(op := getattr(packet, overload))] if packet else []


def named(names: str) -> Iterator[OpOverload]:
    """The ops in a list such as "max.dim sin", where a bare name is every overload that changes no argument."""
    for name in names.split():
        packet, _, overload = name.partition(".")
        found = [getattr(getattr(torch.ops.aten, packet), overload)] if overload else overloads(packet)
        if not (ops := [op for op in found if overload or not op._schema.is_mutable]):
            raise LookupError(f"no op called {name} reaches a device in this version of PyTorch")
        yield from ops


def _adder(way: Way) -> Callable[[str], Callable[[Function], Function]]:
    def of(names: str) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            TABLE.update(dict.fromkeys(named(names), Entry(way, function)))
            return function

        return add

    return of


on_arrays, on_tensors, direct = _adder(Way.ARRAYS), _adder(Way.TENSORS), _adder(Way.DIRECT)
before_autograd = _adder(Way.BEFORE_AUTOGRAD)


def on_complex(names: str) -> Callable[[Function], Function]:
    """The function gets tensors and numbers as the op does."""

    def add(function: Function) -> Function:
        ON_COMPLEX.update(dict.fromkeys(named(names), function))
        return function

    return add
