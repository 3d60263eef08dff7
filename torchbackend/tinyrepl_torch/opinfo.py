"""Runs PyTorch's own OpInfo samples on the device and on the CPU, and compares the two.

It prints each operator that does not simply pass, then the counts. It fails if any value is wrong.
"""

import argparse
import random
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from . import kernels, round_trips
from .library import DTYPES

TOLERANCE = 1e-4  # both relative and absolute
WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
TYPES = DTYPES | {"complex64": torch.complex64, "complex128": torch.complex128}


class Verdict(IntEnum):
    """An operator gets the worst of its samples."""

    passed = 0
    by_cpu = 1  # right, but through an op that is listed for the CPU
    as_float64 = 2  # not the CPU's float32 answer, but its float64 one
    shapes_only = 3  # random or uninitialised
    refused = 4  # an error
    wrong = 5


Run = Callable[[Any, Any, Any], Any]  # of a sample's input, args and kwargs


def moved(value: Any, device: str, precise: bool) -> Any:
    """A copy on the device, with the same strides over the same storage, and in float64 if precise."""
    if isinstance(value, torch.device) or isinstance(value, str) and value == "cpu":
        return device
    if not isinstance(value, Tensor):
        return value
    if value.layout != torch.strided:
        return value.to(device)
    whole = value.detach().as_strided([value.untyped_storage().nbytes() // value.itemsize], [1], 0)
    whole = whole.to(device, WIDER.get(value.dtype, value.dtype) if precise else value.dtype, copy=True)
    return whole.as_strided(value.shape, value.stride(), value.storage_offset()).detach()


def floats(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())]


def ways(info: Any, sample: Any, gradients: bool) -> Iterator[tuple[str, Run]]:
    """The ways in which to run a sample. Each returns what to compare."""

    def forward(x: Any, args: Any, kwargs: Any) -> Any:
        return info.op(x, *args, **kwargs), floats((x, args, kwargs))  # the arguments show any change to them

    def in_place(x: Any, args: Any, kwargs: Any) -> Any:
        return info.inplace_variant(x, *args, **kwargs), x

    def out(x: Any, args: Any, kwargs: Any) -> Any:
        targets = tree_map(lambda result: result.new_empty(0), info.op(x, *args, **kwargs))
        info.op(x, *args, **kwargs, out=targets)
        return targets

    def backward(x: Any, args: Any, kwargs: Any) -> Any:
        originals = floats((sample.input, sample.args, sample.kwargs))
        leaves = [leaf.requires_grad_() for leaf, was in zip(floats((x, args, kwargs)), originals, strict=True) if was.requires_grad]
        results = [result for result in floats(sample.output_process_fn_grad(info.op(x, *args, **kwargs))) if result.requires_grad]
        results = [torch.view_as_real(result.resolve_conj()) if result.is_complex() else result for result in results]
        weights = [torch.arange(1.0, result.numel() + 1).cos().reshape(result.shape).to(result) for result in results]
        return torch.autograd.grad(results, leaves, weights, allow_unused=True, materialize_grads=True)

    if gradients:
        yield "gradient", backward
        return
    yield "value", forward
    if info.inplace_variant and not sample.broadcasts_input:
        yield "in place", in_place
    if info.supports_out:
        yield "out=", out


def difference(actual: list[Any], expected: list[Any], **options: Any) -> str:
    try:
        for ours, theirs in zip(actual, expected, strict=True):
            torch.testing.assert_close(ours, theirs, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True, **options)
    except (AssertionError, ValueError) as error:
        return str(error)
    return ""


def judge(info: Any, sample: Any, run: Run) -> tuple[Verdict, str] | None:
    """Returns None if the CPU cannot run the sample this way."""

    def on(device: str, precise: bool = False) -> list[Any]:
        results = run(*tree_map(lambda value: moved(value, device, precise), (sample.input, sample.args, sample.kwargs)))
        return [result.detach().cpu() if isinstance(result, Tensor) else result for result in tree_leaves(results)]

    try:
        expected = on("cpu")
    except Exception:  # noqa: BLE001
        return None
    round_trips.clear()
    try:
        with mock.patch.object(kernels, "seed", wraps=kernels.seed) as seed:
            actual = on("tiny")
    except Exception as error:  # noqa: BLE001
        return Verdict.refused, f"{type(error).__name__}: {error}"
    if fault := difference(*tree_map_only(Tensor, lambda result: result.to("meta"), (actual, expected))):
        return Verdict.wrong, fault
    if seed.called or info.has_nondeterministic_output or "empty" in info.name:
        return Verdict.shapes_only, ""
    if fault := difference(actual, expected):  # float64 shows whether it was the CPU that rounded too far
        return Verdict.wrong if difference(actual, on("cpu", precise=True), check_dtype=False) else Verdict.as_float64, fault
    return (Verdict.by_cpu, " ".join(round_trips)) if round_trips else (Verdict.passed, "")


def check(info: Any, options: argparse.Namespace) -> tuple[Verdict, str] | None:
    torch.manual_seed(options.seed)
    samples = list((info.reference_inputs if options.extremes else info.sample_inputs)("cpu", options.dtype, requires_grad=options.gradients))
    chosen = random.Random(f"{options.seed} {info.full_name}").sample(range(len(samples)), min(len(samples), options.samples))
    found = []
    for number in sorted(chosen):
        for way, run in ways(info, samples[number], options.gradients):
            if result := judge(info, samples[number], run):
                found.append((result[0], f"sample {number}, {way}: {' '.join(result[1].split())[:240]}"))
    return max(found, key=lambda result: result[0], default=None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tinyrepl_torch.opinfo", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OPERATOR", help="as OpInfo names them; by default all")
    parser.add_argument("--gradients", action="store_true", help="compare gradients, not values")
    parser.add_argument("--dtype", type=lambda name: TYPES.get(name, name), choices=TYPES.values(), default=torch.float32)
    parser.add_argument("--extremes", action="store_true", help="add OpInfo's reference inputs: infinities, odd strides and more")
    parser.add_argument("--samples", type=int, default=sys.maxsize, help="the most samples of each operator")
    parser.add_argument("--seed", type=int, default=0, help="chooses those samples")
    parser.add_argument("--at-least", type=int, default=0, help="fail unless this many operators pass")
    options = parser.parse_args()
    if unknown := set(options.names) - {info.full_name for info in op_db}:
        parser.error(f"OpInfo has no {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")

    counts: Counter[Verdict] = Counter()
    for info in op_db:
        if options.names and info.full_name not in options.names or not info.supports_dtype(options.dtype, "cpu"):
            continue
        if (info.supports_autograd or not options.gradients) and (result := check(info, options)):
            counts[result[0]] += 1
            if result[0] != Verdict.passed:
                print(f"{result[0].name} {info.full_name}: {result[1]}", flush=True)
    print(", ".join(f"{counts[verdict]} {verdict.name.replace('_', ' ')}" for verdict in Verdict))
    sys.exit(counts[Verdict.wrong] > 0 or counts[Verdict.passed] < options.at_least)


if __name__ == "__main__":
    main()
