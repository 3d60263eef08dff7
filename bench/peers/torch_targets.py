"""The targets of workloads/targets.json in PyTorch, for torch_workloads.py to run."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import turns
from torch import Tensor, nn
from torch_sweep import pattern

Block = Callable[[int, int], nn.Module]


def kernel(target: dict[str, Any], wrap: Callable) -> turns.Call:
    """A call that computes a product or causal attention, and perhaps its gradients."""
    backward = target.get("backward", False)
    q, k, v, grad = ((pattern(seed, *target["shape"]) * scale).bfloat16() for seed, scale in ((0, 4), (1, 4), (4, 1), (2, 1)))
    if target["op"] == "product":
        product = wrap(lambda x, y: x @ y)
        return lambda: [product(q, k)]
    inputs = [x.requires_grad_(backward) for x in (q, k, v)]
    attend = wrap(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True))

    def compute() -> list[Tensor]:
        y = attend(*inputs)
        return [y.detach(), *torch.autograd.grad(y, inputs, grad)] if backward else [y]

    return compute


class GPT2(nn.Module):
    def __init__(self, target: dict[str, Any], block: Block) -> None:
        super().__init__()
        width = target["width"]
        self.words, self.positions = nn.Embedding(target["vocabulary"], width), nn.Embedding(target["shape"][1], width)
        self.layers = nn.Sequential(*[block(width, target["heads"]) for _ in range(target["layers"])], nn.LayerNorm(width))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            logits = F.linear(self.layers(self.words(x) + self.positions.weight), self.words.weight)
            return F.cross_entropy(logits.flatten(0, 1), y.flatten())


def training(target: dict[str, Any], wrap: Callable, block: Block) -> turns.Call:
    """A call that starts a further step of GPT-2 on one batch, and returns the first losses."""
    model = GPT2(target, block)
    for p in model.parameters():
        p.detach().copy_(pattern(p.dim(), *p.shape) * 0.07 + (0.5 if p.dim() == 1 else 0))
    x, y = (((pattern(seed, *target["shape"]) + 0.5) * target["vocabulary"]).long() for seed in (5, 6))
    opt, loss_of = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True), wrap(model)

    def step() -> Tensor:
        opt.zero_grad()
        loss: Tensor = loss_of(x, y)
        loss.backward()
        opt.step()
        return loss

    losses = [step().item() for _ in range(4)]

    def further() -> list[float]:
        step()
        return losses

    return further


def build(target: dict[str, Any], wrap: Callable, block: Block) -> turns.Call:
    once = training(target, wrap, block) if target["op"] == "gpt2" else kernel(target, wrap)

    def calls() -> Any:
        for _ in range(target["calls"] - 1):
            once()
        return once()

    return calls


def workloads(wrap: Callable, block: Block) -> dict[str, turns.Build]:
    targets = json.loads((Path(__file__).parents[1] / "workloads" / "targets.json").read_text())
    return {target["name"]: partial(build, target, wrap, block) for target in targets}
