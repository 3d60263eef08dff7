"""Tensors of the device. PyTorch keeps their sizes and strides, over a storage that has no memory but holds an array.

A read turns the strides into movements of that array, and a write gives the storage another array.
So views alias as they do anywhere, while an expression keeps the values with which it was written.
"""

import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .library import Array, call, check_dtype, download, positions, tracing, zeros

aten = torch.ops.aten
CPU_KERNEL = torch._C.DispatchKey.CPU  # those that only set sizes and strides serve any device

# A program that reads nothing and has no optimizer is computed after this many writes, so that its graph does not grow.
MAX_PENDING_WRITES = 8192


class Cell:
    """What a storage holds: its elements in row-major order, in any shape, or None before the first write."""

    __slots__ = ("__weakref__", "nbytes", "value")

    def __init__(self, nbytes: int, value: Array | None = None) -> None:
        self.nbytes, self.value = nbytes, value

    def set(self, value: Array) -> None:
        self.value = value
        if not tracing():
            _pending.add(self)

    def elements(self, dtype: torch.dtype) -> Array:
        """Returns the bytes as elements of the given type."""
        count, value = -(-self.nbytes // dtype.itemsize), self.value
        if value is None:
            return zeros([count], dtype)
        if value.dtype == dtype and value.size == count:
            return value
        value = value.reshape([value.size])
        if value.dtype != dtype:
            value = value.cast(torch.uint8) if value.dtype == torch.bool else value.Bitcast(torch.uint8)
            value = value.Pad([0, count * dtype.itemsize - value.size])
            return value.cast(dtype) if dtype == torch.bool else value.Bitcast(dtype)
        return value.Pad([0, count - value.size])


class Pending:
    """The living cells that were written since values were last computed, in order, so that a loop repeats its plans."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.cells: weakref.WeakKeyDictionary[Cell, None] = weakref.WeakKeyDictionary()
        self.writes = 0

    def add(self, cell: Cell) -> None:
        with self.lock:
            self.cells[cell] = None
            self.writes += 1

    def take(self) -> list[Array | None]:
        with self.lock:
            cells, self.cells, self.writes = self.cells, weakref.WeakKeyDictionary(), 0
            return [cell.value for cell in cells]


_pending = Pending()


def synchronize(device: object = None) -> None:
    """Computes every tensor that is pending, in one plan."""
    if not tracing() and (values := _pending.take()):
        call("Realize", *values)


def bound_graph() -> None:
    if _pending.writes > MAX_PENDING_WRITES:
        synchronize()


def device() -> torch.device:
    return torch.device("tiny", 0)


def new_storage(cell: Cell) -> torch.UntypedStorage:
    storage: Any = torch._C._construct_storage_from_data_pointer(0, device(), cell.nbytes)
    vars(storage)["cell"] = cell  # PyTorch keeps a storage's Python object alive with it
    return storage


def cell_of(storage: torch.UntypedStorage) -> Cell:
    return vars(storage)["cell"]


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from the first of a view to its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape))]


def place(tensor: Tensor, storage: torch.UntypedStorage, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Makes tensor a view of storage, which grows if it must."""
    needed = (offset + extent(shape, strides)) * tensor.itemsize
    if needed > storage.nbytes():
        cell = cell_of(storage)
        cell.nbytes = max(cell.nbytes, needed)
        storage = new_storage(cell)  # PyTorch cannot resize the old one, but the two share their cell
    aten.set_.source_Storage_storage_offset._op_dk(CPU_KERNEL, tensor, storage, offset, shape, strides)
    return tensor


def _over(cell: Cell, dtype: torch.dtype, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    return place(torch._C._acc.create_empty_tensor((0,), dtype), new_storage(cell), offset, shape, strides)


def empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    check_dtype(dtype.to_real())
    return _over(Cell(extent(shape, strides) * dtype.itemsize), dtype, 0, shape, strides)


def pairs(tensor: Tensor) -> Tensor:
    """Returns a view of what a complex tensor has stored, with one more axis for the two parts. It ignores a lazy conjugation."""
    return torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor)


def whole(tensor: Tensor) -> Array:
    """Returns all the elements of a tensor's storage."""
    return cell_of(tensor.untyped_storage()).elements(check_dtype(tensor.dtype))


def holding(elements: Array, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Returns a view of a new storage that has the given elements, which are not pending."""
    return _over(Cell(elements.size * elements.dtype.itemsize, elements), elements.dtype, offset, shape, strides)


def wrap(value: Array, strides: Sequence[int] | None = None) -> Tensor:
    """Returns a new tensor that holds value."""
    tensor = empty(value.shape, row_major(value.shape) if strides is None else strides, value.dtype)
    write(tensor, value)
    return tensor


def _outermost_first(tensor: Tensor) -> list[int]:
    """The axes along which tensor moves through its storage."""
    shape, strides = tensor.shape, tensor.stride()
    return sorted((axis for axis, size in enumerate(shape) if size > 1 and strides[axis]), key=lambda axis: -strides[axis])


def _covers(tensor: Tensor, axes: list[int], nbytes: int) -> bool:
    """Whether those axes run once through every element of the storage."""
    count = 1
    for axis in reversed(axes):
        if tensor.stride(axis) != count:
            return False
        count *= tensor.size(axis)
    return count * tensor.itemsize == nbytes


def overlaps_itself(tensor: Tensor) -> bool:
    if tensor.is_contiguous():
        return False
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:  # axes interleave, so only a count can tell
            places = torch.arange(extent(tensor.shape, tensor.stride()), device="cpu").as_strided(tensor.shape, tensor.stride())
            return stride == 0 or len(places.unique()) < tensor.numel()
        reach += (size - 1) * stride
    return False


def _view(elements: Array, tensor: Tensor) -> Array:
    """Picks from the elements of a storage those that tensor sees."""
    shape, strides, axes = tensor.shape, tensor.stride(), _outermost_first(tensor)
    sizes, steps = [shape[axis] for axis in axes], [strides[axis] for axis in axes]
    if not _covers(tensor, axes, elements.size * tensor.itemsize):
        elements = elements.reshape([elements.size]).Narrow(0, tensor.storage_offset(), extent(sizes, steps))
        for i, step in enumerate(steps):  # each axis counts windows that hold the axes inside it
            elements = elements.Unfold(i, extent(sizes[i + 1 :], steps[i + 1 :]), step)
    if axes != sorted(axes):
        elements = elements.reshape(sizes).permute([axes.index(axis) for axis in sorted(axes)])
    return elements.reshape([size if axis in axes else 1 for axis, size in enumerate(shape)]).expand(shape)


def read(tensor: Tensor) -> Array:
    """Returns the present value of tensor."""
    if tensor.numel() == 0:
        return zeros(tensor.shape, tensor.dtype)
    value = _view(whole(tensor), tensor)
    return value.Neg() if tensor.is_neg() else value


def write(tensor: Tensor, value: Array) -> None:
    """Casts and broadcasts value into tensor, and so into its views."""
    value = value.cast(tensor.dtype).expand(tensor.shape)
    if tensor.numel() == 0:
        return
    cell, axes = cell_of(tensor.untyped_storage()), _outermost_first(tensor)
    if tensor.is_neg():
        value = value.Neg()
    if _covers(tensor, axes, cell.nbytes) and tensor.nbytes == cell.nbytes:
        cell.set(value.permute([axis for axis in range(value.rank) if axis not in axes] + axes) if axes != sorted(axes) else value)
        return
    old = cell.elements(tensor.dtype)
    places = _view(positions([old.size]), tensor)
    cell.set(old.reshape([old.size]).Scatter(0, places.reshape([value.size]), value.reshape([value.size])))


def fetch(tensor: Tensor) -> Tensor:
    """Returns a CPU copy. All that is pending is computed with it, or else a backward pass would repeat its forward pass."""
    if tensor.is_complex():
        return tensor.cpu()
    synchronize()
    return download(read(tensor))
