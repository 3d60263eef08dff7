"""Answers the cases of the op table with PyTorch.

`go test ./tensor -run 'TestOps$|InPyTorch' -record PYTHON` sends a JSON list of questions to standard input,
and saves the list of answers from standard output.
"""

import base64
import json
import math
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Json = dict[str, Any]


def decode(array: Json) -> Tensor:
    data = bytearray(base64.b64decode(array["Data"] or ""))
    dtype, shape = getattr(torch, array["DType"]), array["Shape"] or []
    if not data:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(data, dtype=dtype).reshape(shape).clone()


def encode(t: Tensor) -> Json:
    packed = torch.empty(t.numel(), dtype=t.dtype).copy_(t.detach().reshape(-1))
    data = bytes(packed.view(torch.uint8).tolist()) if t.numel() else b""
    return {
        "DType": str(t.dtype).removeprefix("torch."),
        "Shape": list(t.shape),
        "Data": base64.b64encode(data).decode(),
    }


def real(t: Tensor) -> Tensor:
    """Takes integers as float32, for the ops in which we do and PyTorch refuses."""
    return t if t.is_floating_point() else t.float()


def put(t: Tensor, index: Any, value: Any) -> Tensor:
    t = t.clone()
    t[index] = value
    return t


class Subscript:
    """ix[1, :2] is the index that those brackets spell."""

    def __getitem__(self, index: Any) -> Any:
        return index


def newton_schulz(x: Tensor, steps: int, coefficients: Sequence[float]) -> Tensor:
    u, s, vh = torch.linalg.svd(x, full_matrices=False)
    s = s / (s.norm(dim=-1, keepdim=True) + 1e-7)
    for _ in range(steps):
        s = torch.stack([c * s ** (2 * i + 1) for i, c in enumerate(coefficients)]).sum(
            0
        )
    return u * s.unsqueeze(-2) @ vh


NAMES = {
    "torch": torch,
    "F": torch.nn.functional,
    "attention": torch.nn.functional.scaled_dot_product_attention,
    "inf": math.inf,
    "real": real,
    "put": put,
    "ix": Subscript(),
    "newton_schulz": newton_schulz,
}


def gradients(
    outputs: Sequence[Tensor], wanted: Sequence[Tensor], plant: Json | None = None
) -> list[Tensor]:
    """Differentiates a weighted sum of the outputs, as the Go side's function of this name does."""
    grads: Sequence[Tensor | None] = [None] * len(wanted)
    tracked = {k: y for k, y in enumerate(outputs) if y.requires_grad}
    if tracked:
        seeds = [
            (((torch.arange(y.numel()) * 5 + k) % 7 - 2.5) / 2).to(y).reshape(y.shape)
            for k, y in tracked.items()
        ]
        if plant and 0 in tracked and seeds[0].numel():
            seeds[0].view(-1)[plant["At"] % seeds[0].numel()] = float(plant["Value"])
        grads = torch.autograd.grad(
            list(tracked.values()), wanted, seeds, create_graph=True, allow_unused=True
        )
    return [
        torch.zeros_like(x) if g is None else g
        for x, g in zip(wanted, grads, strict=True)
    ]


def call(question: Json, inputs: Sequence[Tensor]) -> list[Tensor]:
    result = eval(question["Torch"], NAMES | dict(zip("abcde", inputs, strict=False)))
    return list(result) if isinstance(result, tuple | list) else [result]


def spread(question: Json, plant: Json) -> list[str]:
    """Says, as the Go side's method of this name does, what a plant makes NaN or infinite in float64."""
    inputs = [decode(x) for x in question["Inputs"]]
    inputs = [x.double() if x.is_floating_point() else x for x in inputs]
    if plant["Input"] >= 0:
        inputs[plant["Input"]].view(-1)[plant["At"]] = float(plant["Value"])
    pairs = zip(inputs, question["Inputs"], strict=True)
    wanted = [x.requires_grad_() for x, array in pairs if array.get("Grad")]
    results = call(question, inputs)
    results += gradients(results, wanted, plant if plant["Input"] < 0 else None)
    return [
        "".join("." if finite else "x" for finite in t.isfinite().reshape(-1).tolist())
        for t in results
    ]


def answer(question: Json) -> Json:
    if "Plants" in question:
        return {"Spreads": [spread(question, plant) for plant in question["Plants"]]}
    inputs = [
        decode(x).requires_grad_(x.get("Grad", False)) for x in question["Inputs"] or []
    ]
    try:
        orders = [call(question, inputs)]
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        return {"Error": str(error).splitlines()[0]}
    wanted = [x for x in inputs if x.requires_grad]
    try:
        for _ in range(question["Order"]):
            orders.append(gradients(orders[-1], wanted))
    except RuntimeError as error:  # PyTorch lacks some gradients, mostly second ones
        print(f"{question['Torch']}: {str(error).splitlines()[0]}", file=sys.stderr)
    return {"Orders": [[encode(t) for t in order] for order in orders]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    json.dump([answer(question) for question in json.load(sys.stdin)], sys.stdout)
