"""The Go library, and the lazy arrays that it holds."""

import ctypes
import json
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_INTEGERS = torch.uint8, torch.int8, torch.uint16, torch.int16, torch.uint32, torch.int32, torch.uint64, torch.int64
DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in (torch.bool, *_INTEGERS, *_FLOATS)}

_Tracer = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
_library = ctypes.CDLL(str(Path(__file__).with_name("libtiny.so")))
_library.tiny_call.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t]
_library.tiny_call.restype = ctypes.c_void_p
_library.tiny_free.argtypes = [ctypes.c_void_p]
_process = os.getpid()

# Handles go back with the next request, so that no finalizer calls Go, which does not survive a fork.
_released: deque[int] = deque()


class Handle:
    """A Go value, which is kept for as long as this object is."""

    __slots__ = ("handle",)

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __del__(self, release: Callable[[int], None] = _released.append) -> None:
        release(self.handle)


class Array(Handle):
    """A tensor of the Go side: lazy, row-major and never changed. It has the Go type's methods, under their Go names."""

    __slots__ = ("dtype", "shape")

    def __init__(self, handle: int, dtype: str, shape: list[int]) -> None:
        self.handle, self.dtype, self.shape = handle, DTYPES[dtype], shape

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not name[0].isupper():
            raise AttributeError(name)
        return partial(call, name, self)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def cast(self, dtype: torch.dtype | None) -> "Array":
        return self if dtype in (None, self.dtype) else self.Cast(dtype)

    def reshape(self, shape: Sequence[int]) -> "Array":
        return self if list(shape) == self.shape else self.Reshape(*shape)

    def expand(self, shape: Sequence[int]) -> "Array":
        return self if list(shape) == self.shape else self.Expand(*shape)

    def permute(self, axes: list[int]) -> "Array":
        return self if axes == sorted(axes) else self.Permute(*axes)


def check_dtype(dtype: torch.dtype) -> torch.dtype:
    if dtype not in DTYPES.values():
        raise NotImplementedError(f"the tiny device has no {dtype}" + " for this op" * dtype.is_complex)
    return dtype


def _encode(value: object) -> str:
    if isinstance(value, Handle):
        return f'{{"handle":{value.handle}}}'
    if type(value) is int:
        return str(value)
    if isinstance(value, float):
        return f'{{"float":"{float(value)}"}}'
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_encode, value))}]"
    if isinstance(value, torch.dtype):
        return f'"{str(check_dtype(value)).removeprefix("torch.")}"'
    if value is ...:
        return '{"data":true}'
    if isinstance(value, complex):
        raise NotImplementedError("the tiny device has no complex numbers for this op")
    return json.dumps(value)


def _revive(fields: dict[str, Any]) -> object:
    if "handle" not in fields:
        return fields
    return Array(**fields) if "shape" in fields else Handle(**fields)


_decode = json.JSONDecoder(object_hook=_revive).decode


def call(name: str, *args: object, memory: torch.Tensor | None = None) -> Any:
    """Calls a Go function or method. The argument ... stands for the bytes of memory, a contiguous CPU tensor."""
    if os.getpid() != _process:
        raise RuntimeError("the tiny device cannot be used in a forked process; use the 'spawn' start method")
    encoded, released = _encode(args), []
    try:
        while _released:
            released.append(_released.popleft())
    except IndexError:  # another thread took the last
        pass
    request = f'{{"call":"{name}","args":{encoded},"release":{released}}}'.encode()
    address, size = (None, 0) if memory is None else (memory.data_ptr(), memory.nbytes)
    text = _library.tiny_call(request, address, size)
    try:
        reply = _decode(ctypes.string_at(text).decode())
    finally:
        _library.tiny_free(text)
    if "error" in reply:
        raise RuntimeError(f"tiny: {reply['error']}")
    results = reply["results"]
    return results[0] if len(results) == 1 else tuple(results)


def upload(tensor: torch.Tensor) -> Array:
    """Copies a CPU tensor."""
    return call("FromBytes", tensor.dtype, ..., *tensor.shape, memory=tensor.resolve_neg().contiguous())


def download(array: Array) -> torch.Tensor:
    """Computes an array, and copies it into a new CPU tensor."""
    tensor = torch.empty(array.shape, dtype=array.dtype, device="cpu")
    call("Store", ..., array, memory=tensor)
    return tensor


def zeros(shape: Sequence[int], dtype: torch.dtype) -> Array:
    return call("Zeros", *shape).cast(dtype)


def full(shape: Sequence[int], value: float, dtype: torch.dtype) -> Array:
    return call("FullLike", zeros(shape, dtype), value)


def positions(shape: Sequence[int]) -> Array:
    """The row-major number of each element of a shape."""
    return call("Arange", math.prod(shape)).reshape(shape)


def seed(generator: torch.Generator | None = None) -> None:
    """Restarts Go's random numbers from a CPU generator, which thus holds the only state that there is to save or set."""
    call("Seed", int(torch.randint(2**63 - 1, (), generator=generator, device="cpu")))


class _Replay(threading.local):
    body: Callable[[list[Array]], list[Array]]
    tracing = False
    results: Handle | None = None
    failure: BaseException | None = None


_replay = _Replay()


def tracing() -> bool:
    """Whether this thread is in the body of a jitted function, where arrays have no values."""
    return _replay.tracing


@_Tracer
def _trace(reply: bytes) -> int:
    _replay.tracing = True
    try:
        _replay.results = results = call("Bundle", *_replay.body(*_decode(reply.decode())["results"]))
        return results.handle
    except BaseException as failure:  # noqa: BLE001  (it cannot pass through Go, so replay raises it)
        _replay.failure = failure
        return 0
    finally:
        _replay.tracing = False


_library.tiny_set_tracer(_trace)


def replay(function: Handle, body: Callable[[list[Array]], list[Array]], inputs: list[Array]) -> list[Array]:
    """Runs a function that call("JIT") made, as one plan. body is called only when Go needs to trace it."""
    _replay.body = body
    try:
        return call("Replay", function, *inputs)
    except RuntimeError as error:
        raise _replay.failure or error from None
    finally:
        del _replay.body
        _replay.results = _replay.failure = None
