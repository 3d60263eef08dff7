"""Allocation, views and copies."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import storage
from ..kernels import check_writable, missing
from ..library import Array, tracing, upload
from ..table import TABLE, Entry, Way, before_autograd, direct, named, on_arrays
from . import complex

aten = torch.ops.aten

for _op in named("as_strided view.default _reshape_alias unfold is_set_to view_as_real view_as_complex"):
    TABLE[_op] = Entry(Way.DIRECT, partial(_op._op_dk, storage.CPU_KERNEL))


def _allocate(
    make: Callable[..., Tensor], *args: list[int], device: torch.device | None = None, pin_memory: object = None, **options: Any
) -> Tensor:
    if device is not None and device.index:
        raise RuntimeError(f"there is no {device}, only tiny:0")
    like = make(*args, device="meta", **options)
    return storage.empty(like.shape, like.stride(), like.dtype)


direct("empty.memory_format")(partial(_allocate, torch.empty))
direct("empty_strided")(partial(_allocate, torch.empty_strided))
direct("_efficientzerotensor")(torch.zeros)
direct("_lazy_clone")(torch.clone)


@direct("resize_.default")
def resize(x: Tensor, size: list[int], *, memory_format: torch.memory_format | None = None) -> Tensor:
    if list(x.shape) == size and memory_format is None:
        return x
    strides = torch.empty(size, device="meta", memory_format=memory_format).stride()
    return storage.place(x, x.untyped_storage(), int(x.storage_offset()), size, strides)


@direct("set_.source_Storage_storage_offset")
def set_view(x: Tensor, source: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()) -> Tensor:
    source = getattr(source, "_untyped_storage", source)
    if source.device != x.device:
        raise RuntimeError(f"cannot give a tensor on {x.device} a storage on {source.device}")
    return storage.place(x, source, offset, size, stride or storage.row_major(size))


@direct("set_.source_Storage")
def set_storage(x: Tensor, source: Any) -> Tensor:
    return set_view(x, source, 0, [getattr(source, "_untyped_storage", source).nbytes() // x.itemsize])


@direct("set_.source_Tensor")
def set_tensor(x: Tensor, source: Tensor) -> Tensor:
    return set_view(x, source.untyped_storage(), int(source.storage_offset()), source.shape, source.stride())


@direct("set_.default")
def set_empty(x: Tensor) -> Tensor:
    return set_storage(x, storage.new_storage(storage.Cell(0)))


@before_autograd("_has_compatible_shallow_copy_type.default")
def can_take_data(*tensors: Tensor) -> bool:
    """Lets Module.to move a parameter in place. A new one would be untied from other modules and unknown to its optimizer."""
    return all(x.device.type in ("cpu", "tiny") and x.layout == torch.strided and not (x.is_nested or x.is_quantized) for x in tensors)


@direct("_copy_from.default")
def copy(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    if source.is_complex() or target.is_complex():
        complex.copy(source, target)
        return target
    if target.device.type != "tiny":
        return target.copy_(storage.fetch(source))
    check_writable(aten.copy_.default, target)
    storage.write(target, storage.read(source) if source.device.type == "tiny" else upload(source.cpu()))
    return target


@direct("_to_copy.default")
def to_copy(x: Tensor, *, non_blocking: bool = False, **options: Any) -> Tensor:
    """Always blocks, since PyTorch would otherwise ask the device for pinned memory."""
    return aten._to_copy.default._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, x, **options)


@direct("_local_scalar_dense.default")
def item(x: Tensor) -> Any:
    if tracing():
        raise missing(aten._local_scalar_dense.default, " in a compiled graph, which cannot read a value")
    return storage.fetch(x).item()


@direct("equal.default")
def equal(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and bool((x == y).all())


@direct("_assert_async.default _assert_async.msg")
def check(condition: Tensor, message: str = "the tensor is zero") -> None:
    if not condition:
        raise RuntimeError(message)


@on_arrays("clone")
def clone(x: Array, memory_format: object) -> Array:
    return x
