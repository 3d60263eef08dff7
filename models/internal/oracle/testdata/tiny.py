"""Makes tiny random checkpoints, and records their outputs and gradients for oracle.Agrees.

A recorder has `from models.internal.oracle.testdata import tiny`, and is run from the
top folder, as `python -m models.lm.testdata.record_decoders`.
"""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]


def wave(phase: int, *shape: int) -> torch.Tensor:
    """Returns what expect.Wave does, for an input that is too large to record."""
    x = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(0.37 * x * x + x + phase).reshape(shape).float()


def randomize(model: Any, deviation: float = 0.3, seed: int = 0) -> Any:
    """Draws all parameters, norms and biases too, as numbers that either half holds."""
    generator = torch.Generator().manual_seed(seed)
    statistics = [(n, b) for n, b in model.named_buffers() if ".running_" in n]
    for name, p in [*model.named_parameters(), *statistics]:
        x = torch.randn(p.shape, generator=generator) * deviation
        if name.endswith("running_var"):
            x = x.exp()
        elif p.dim() == 1 and name.endswith("weight"):
            x += 1
        p.data = x.bfloat16().half().float()
    return model.eval()


def digest(gradient: torch.Tensor) -> torch.Tensor:
    g = gradient.flatten().double()
    x = torch.arange(len(g), dtype=torch.float64)
    waves = [torch.sin(0.37 * phase * x * x + x + phase) for phase in range(1, 5)]
    return torch.stack([g.norm(), *(g @ w for w in waves)]).float()


def gradients(model: Any) -> Tensors:
    """Returns them as a checkpoint names and arranges the weights, by saving them as one."""
    stand_in = copy.deepcopy(model)
    for t in stand_in.state_dict().values():
        if t.is_floating_point():
            t.fill_(torch.nan)
    for p, own in zip(stand_in.parameters(), model.parameters(), strict=True):
        if own.grad is not None:
            p.data.copy_(own.grad)
    saved = stand_in.state_dict()
    if hasattr(model, "save_pretrained"):
        with tempfile.TemporaryDirectory() as folder:
            stand_in.save_pretrained(folder)
            file = next(Path(folder).glob("*.safetensors"))
            saved = {name: g.clone() for name, g in load_file(file).items()}
    return {
        name: g
        for name, g in saved.items()
        if g.is_floating_point() and not g.isnan().all()
    }


def record(
    folder: Path,
    model: Any,
    inputs: Tensors,
    run: Callable[..., Tensors],
    *,
    save: torch.dtype | None = torch.bfloat16,
    adapt: Callable[[Tensors], Tensors] = lambda gradients: gradients,
) -> None:
    """Saves a model in a folder, and beside that what run(**inputs) gives, with gradients.

    save is the checkpoint's type, or None if the caller writes it. adapt is for a model whose
    parameters are named or arranged otherwise in Go than in the checkpoint, or are left out.
    """
    model.zero_grad()
    outputs = run(**inputs)
    ys = [outputs[name] for name in sorted(outputs)]
    loss = torch.stack([(y * wave(i, *y.shape)).sum() for i, y in enumerate(ys)]).sum()
    loss.backward()
    digests = {name: digest(g) for name, g in adapt(gradients(model)).items()}
    kinds = {"input": inputs, "output": outputs, "gradient": digests}
    answers = {
        f"{kind}.{name}": t.detach().contiguous().clone()
        for kind, tensors in kinds.items()
        for name, t in tensors.items()
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    save_file(answers, f"{folder}.answers.safetensors")
    if save is not None:
        copy.deepcopy(model).to(save).save_pretrained(folder)
