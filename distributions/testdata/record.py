"""Records PyTorch's densities, summaries and divergences, with their gradients, in float64.

python distributions/testdata/record.py
"""

import gzip
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributions as td
from torch import Tensor

Json = dict[str, Any]


def squashed(loc: Tensor, scale: Tensor) -> td.Distribution:
    return td.TransformedDistribution(td.Independent(td.Normal(loc, scale), 1), [td.TanhTransform(), td.AffineTransform(0.5, -2.0)])


def symmetric(a: Tensor) -> Tensor:
    return (a + a.mT) / 2


BUILDERS: dict[str, Callable[..., td.Distribution]] = {
    "BernoulliLogits": lambda logits: td.Bernoulli(logits=logits),
    "CategoricalLogits": lambda logits: td.Categorical(logits=logits),
    "Diagonal": lambda loc, scale: td.Independent(td.Normal(loc, scale), 1),
    "Squashed": squashed,
    "Logistic": lambda loc, scale: td.TransformedDistribution(td.Laplace(loc, scale), td.SigmoidTransform()),
    "Pareto": lambda rate: td.TransformedDistribution(td.Exponential(rate), td.ExpTransform()),
    "MultivariateNormal": lambda loc, covariance: td.MultivariateNormal(loc, symmetric(covariance)),
    "MultivariateNormalPrecision": lambda loc, precision: td.MultivariateNormal(loc, precision_matrix=symmetric(precision)),
    "MultivariateNormalTril": lambda loc, tril: td.MultivariateNormal(loc, scale_tril=tril.tril()),
}

# A family, its parameters, and values of it. All batches broadcast to (2, 3).
CASES: list[tuple[str, list[Any], Any]] = [
    ("Normal", [[0.5, -1, 3], [[0.25], [2]]], [[[0.1]], [[-7]]]),
    ("Normal", [1.5, [0.5, 1, 4]], 2),
    ("LogNormal", [[0.5, -1, 2], [[0.25], [1]]], [0.01, 1, 9]),
    ("LogNormal", [0.25, 1.5], [3]),
    ("Uniform", [[0.125, -1, 0.25], [[0.5], [3]]], [0.125, 0.5, 0.375]),
    ("Uniform", [[0, -2, -0.5], [1, 3, 0.75]], 0),
    ("Exponential", [[0.25, 1, 7]], [[0], [2.5]]),
    ("Exponential", [[[2], [0.5]]], 1),
    ("Laplace", [[0.5, -1, 3], [[0.25], [2]]], [0, -4, 3.5]),
    ("Laplace", [0.75, [1, 2, 3]], 1),
    ("Gamma", [[0.125, 1, 12], [[0.5], [3]]], [0.01, 2, 7]),
    ("Gamma", [[1, 2, 0.5], 1.5], [0, 0, 0]),
    ("Beta", [[0.25, 1, 9], [[0.5], [4]]], [0.01, 0.5, 0.875]),
    ("Beta", [[1, 2, 3], [2, 1, 5]], [0, 1, 0]),
    ("Dirichlet", [[[[0.25, 1, 9, 2]], [[3, 3, 1, 0.5]]]], [[0.125, 0.125, 0.25, 0.5], [0.5, 0.25, 0.125, 0.125], [0.25] * 4]),
    ("Dirichlet", [[1, 2, 3, 4]], [0, 0.25, 0.25, 0.5]),
    ("StudentT", [[0.5, 1.5, 5], [[0], [2]], 1.5], [-30, 0.5, 2]),
    ("StudentT", [[39, 41, 3000], 1, [0.5, 1, 2]], [-3, 0.5, 2]),
    ("Poisson", [[0.25, 4, 30]], [[0], [27]]),
    ("Poisson", [[[1.5], [20]]], [1, 16, 40]),
    ("Bernoulli", [[0.125, 0.5, 0.9375]], [[0], [1]]),
    ("Bernoulli", [[[0], [1]]], [[0], [1]]),
    ("BernoulliLogits", [[-12, 0, 3]], [[1], [0]]),
    ("Categorical", [[[1, 2, 3, 4], [0.5, 0.25, 0.125, 0.125], [5, 0, 1, 1]]], [3, 0, 2]),
    ("Categorical", [[1, 2, 3, 0.5]], [[3], [1]]),
    ("CategoricalLogits", [[[[0, 1, -2, 9]], [[3, 3, -1, 0]]]], [3, 0, 2]),
    ("CategoricalLogits", [[0, -math.inf, 1, 2]], [[0], [1]]),
    ("Diagonal", [[[0.5, -1], [0, 2], [1, 1]], [0.5, 2]], [[[0, 1]], [[2, -3]]]),
    ("Diagonal", [[0, 0], [1, 1]], [0.5, 1]),
    ("Squashed", [[[0.5, -1], [0, 2], [1, 1]], [0.5, 2]], [[[0, 1]], [[2.25, -1.25]]]),
    ("Logistic", [[0.5, -1, 3], 2], [[0.125], [0.75]]),
    ("Logistic", [0, 1], 0.5),
    ("MultivariateNormal", [[[0, 1, 2], [1, -1, 0], [3, 3, 3]], [[2, 0.5, -1], [0.5, 1, 0.25], [-1, 0.25, 4]]], [[[0, 0, 0]], [[1, 2, -3]]]),
    ("MultivariateNormalTril", [[0, 1, 2], [[[[1, 0, 0], [2, 0.5, 0], [-1, 1, 3]]], [[[2, 0, 0], [0, 1, 0], [1, 1, 1]]]]], [[0, 0, 0], [1, 2, -3], [1, 1, 1]]),
    ("MultivariateNormalPrecision", [[1, 0, 0], [[3, 1, -1], [1, 2, 0.5], [-1, 0.5, 1]]], [0.5, 1, 2]),
    ("Pareto", [[0.5, 1, 3]], [[1.5], [20]]),
]


def encode(t: Tensor) -> Json:
    return {"Shape": list(t.shape), "Data": [f"{x:.13g}" for x in t.flatten().tolist()]}


def leaves(values: list[Any]) -> list[Tensor]:
    return [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in values]


def build(name: str, parameters: list[Tensor]) -> td.Distribution:
    return (BUILDERS.get(name) or getattr(td, name))(*parameters)


def answer(function: Callable[..., Tensor], arguments: list[Any], inputs: list[Tensor]) -> list[Json] | None:
    """A result and the gradients of a weighted sum of it, or None if PyTorch has no such result."""
    try:
        y = function(*arguments)
    except NotImplementedError:
        return None
    if not y.requires_grad:
        return [encode(y)]
    weights = torch.arange(1.0, y.numel() + 1).reshape(y.shape).to(y)
    return [encode(t) for t in (y, *torch.autograd.grad(y, inputs, weights, retain_graph=True, materialize_grads=True))]


def divergence(p: td.Distribution, q: td.Distribution) -> Tensor:
    """Expands both, since some of PyTorch's formulas fail to broadcast."""
    return td.kl_divergence(p.expand((2, 3)), q.expand((2, 3)))


def main() -> None:
    inputs = [leaves(parameters) for _, parameters, _ in CASES]
    built = [build(case[0], parameters) for case, parameters in zip(CASES, inputs, strict=True)]
    records = []
    for i, ((name, _, values), parameters, d) in enumerate(zip(CASES, inputs, built, strict=True)):
        (value,) = leaves([values])
        results = {
            "LogProb": answer(d.log_prob, [value], [*parameters, value]),
            "Entropy": answer(d.entropy, [], parameters),
            "Mean": answer(getattr, [d, "mean"], parameters),
            "Variance": answer(getattr, [d, "variance"], parameters),
        }
        divergences = [
            answer(divergence, [d, q], parameters + inputs[j]) if i != j and d.event_shape == q.event_shape else None
            for j, q in enumerate(built)
        ]
        shapes = {"Batch": list(d.batch_shape), "Event": list(d.event_shape)}
        records.append({"Name": name, "Parameters": list(map(encode, parameters)), "Value": encode(value), "Results": results, "KL": divergences} | shapes)
    Path(__file__).with_name("answers.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    main()
