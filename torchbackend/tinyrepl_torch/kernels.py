"""Makes a kernel for PyTorch's dispatcher out of an entry of the table."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from . import storage
from .forms import Form, result_forms
from .library import Array, full, seed, tracing, upload
from .table import ON_COMPLEX, Entry, Way, named

Kernel = Callable[..., Any]

# How often each op has been computed on the CPU.
round_trips: Counter[str] = Counter()

_TAKE_NUMBERS = set(named("add.Tensor sub.Tensor mul.Tensor div.Tensor div.Tensor_mode"))
_TAKE_CPU_INDICES = set(named("index index_put _unsafe_index _unsafe_index_put _index_put_impl"))

# A decomposition that is this deep in itself is waiting for a kernel that the device lacks.
_MAX_DEPTH = 4


class _Running(threading.local):
    def __init__(self) -> None:
        self.depth: Counter[OpOverload] = Counter()
        self.generator: torch.Generator | None = None  # of the op being decomposed, since decompositions take none


_running = _Running()


def missing(op: object, why: str = "") -> NotImplementedError:
    return NotImplementedError(f"the tiny device does not support {op}{why}")


def on_device(op: OpOverload, value: Any) -> Any:
    """Moves the CPU tensors that PyTorch allows beside those of a device."""
    if isinstance(value, list):
        return [on_device(op, item) for item in value]
    if not isinstance(value, Tensor) or value.device.type == "tiny":
        return value
    if value.is_cpu and (value.dim() == 0 or op in _TAKE_CPU_INDICES and not value.is_floating_point()):
        return value.to("tiny") if value.is_complex() else storage.wrap(upload(value))
    raise RuntimeError(f"{op}: expected all tensors to be on the same device, but found tiny:0 and {value.device}")


def _arrays(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_arrays(item) for item in value]
    return storage.read(value) if isinstance(value, Tensor) and not value.is_complex() else value


def _has_complex(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.is_complex()
    return any(map(_has_complex, value)) if isinstance(value, list) else isinstance(value, complex)


def _results(op: OpOverload, value: Any, form: Any) -> Any:
    """Returns new tensors for what was computed, in the forms that PyTorch expects."""
    if isinstance(value, (list, tuple)):
        results = [_results(op, item, form and form[i]) for i, item in enumerate(value)]
        return tuple(results) if len(op._schema.returns) > 1 else results
    if isinstance(value, Tensor) and isinstance(form, Form):  # a complex one
        return storage.empty(*form).copy_(value)
    if not isinstance(value, Array):
        return value
    if not isinstance(form, Form):
        return storage.wrap(value)
    if tuple(value.shape) != form.shape:
        raise missing(op, f" with these arguments: the result would have shape {value.shape}, not {list(form.shape)}")
    return storage.wrap(value.cast(form.dtype), form.strides)


def on_cpu(op: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if tracing():
        raise missing(op, " in a compiled graph, since only the CPU computes it")
    round_trips[str(op)] += 1
    args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), tree_map_only(Tensor, Tensor.cpu, (args, kwargs)))
    return tree_map_only(Tensor, lambda result: result.to("tiny"), op(*args, **kwargs))


def _decomposed(op: OpOverload, function: Kernel, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if _running.depth[op] == _MAX_DEPTH:
        raise missing(op)
    outer = _running.generator
    _running.generator = kwargs.pop("generator", None) or outer
    _running.depth[op] += 1
    try:
        result = function(*args, **kwargs)
    finally:
        _running.depth[op] -= 1
        _running.generator = outer
    if result is NotImplemented:
        raise missing(op, " with these arguments")
    return result


def functional(op: OpOverload, entry: Entry) -> Kernel:
    """The kernel of an op that returns new tensors."""
    parameters = op._schema.arguments
    takes_tensor = [i for i, parameter in enumerate(parameters) if str(parameter.type) == "Tensor"]
    pointwise, random = torch.Tag.pointwise in op.tags, torch.Tag.nondeterministic_seeded in op.tags

    def kernel(*given: Any, **kwargs: Any) -> Any:
        args = [on_device(op, arg) for arg in given]
        kwargs = {name: on_device(op, value) for name, value in kwargs.items()}
        for i in takes_tensor:  # PyTorch hands over a number where it had wrapped one in a tensor
            if i < len(args) and isinstance(args[i], (int, float)) and (i == 0 or op not in _TAKE_NUMBERS):
                other = next(arg for arg in given if isinstance(arg, Tensor))
                args[i] = storage.wrap(full([], args[i], torch.result_type(other, args[i])))
        if entry.way is Way.CPU:
            return on_cpu(op, args, kwargs)
        forms = result_forms(op, args, kwargs)
        is_complex = _has_complex([*args, *kwargs.values()])
        if is_complex and op in ON_COMPLEX:
            return _results(op, _arrays(ON_COMPLEX[op](*args, **kwargs)), forms)
        if entry.way is Way.DECOMPOSED:
            return _results(op, _arrays(_decomposed(op, entry.function, args, kwargs)), forms)
        if is_complex:
            raise missing(op, " on complex numbers")

        args += [kwargs.get(parameter.name, parameter.default_value) for parameter in parameters[len(args) :]]
        if entry.way is Way.TENSORS:
            return _results(op, _arrays(entry.function(*args)), forms)
        if random and not tracing():
            seed(next((arg for arg in args if isinstance(arg, torch.Generator)), _running.generator))
        if pointwise and not isinstance(args[0], Tensor):  # as in 2 ** x
            args[0] = full([], args[0], forms.dtype)
        args = _arrays(args)
        if pointwise and isinstance(forms, Form) and forms.dtype == torch.float64 and isinstance(args[0], Array):
            args[0] = args[0] if args[0].dtype == torch.bool else args[0].cast(forms.dtype)  # Go would make integers float32
        return _results(op, entry.function(*args), forms)

    return kernel


def assign(op: OpOverload, target: Tensor, result: Tensor) -> None:
    if target.device.type != "tiny":
        raise RuntimeError(f"{op}: expected all tensors to be on the same device, but found tiny:0 and {target.device}")
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"{op}: result type {result.dtype} can't be cast to the desired output type {target.dtype}")
    if target.shape != result.shape:
        raise RuntimeError(f"{op}: output with shape {list(target.shape)} doesn't match the shape {list(result.shape)}")
    if op._schema.name not in ("aten::fill_", "aten::zero_"):
        check_writable(op, target)
    if target.is_complex():
        target.copy_(result)
    else:
        storage.write(target, storage.read(result))


def check_writable(op: OpOverload, target: Tensor) -> None:
    if storage.overlaps_itself(target):
        raise RuntimeError(f"{op}: more than one element of the written-to tensor refers to a single memory location")


def in_place(op: OpOverload, compute: Kernel) -> Kernel:
    def kernel(target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        defaults = [parameter.default_value for parameter in op._schema.arguments[1 + len(args) :] if not parameter.kwarg_only]
        assign(op, target, compute(target, *args, *defaults, **kwargs))
        return target

    return kernel


def with_out(op: OpOverload, plain: OpOverload, compute: Kernel) -> Kernel:
    names = [parameter.name for parameter in op._schema.arguments if parameter.is_out]
    options = {parameter.name for parameter in plain._schema.arguments if parameter.kwarg_only}

    def kernel(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in names]
        if "dtype" in options and kwargs.get("dtype") is None:
            kwargs["dtype"] = targets[0].dtype
        if "device" in options:
            kwargs["device"] = targets[0].device
        results = compute(*args, **kwargs)
        for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
            if target.shape != result.shape and target.device.type == "tiny":
                storage.place(target, target.untyped_storage(), int(target.storage_offset()), result.shape, result.stride())
            assign(op, target, result)
        return tuple(targets) if len(targets) > 1 else targets[0]

    return kernel
