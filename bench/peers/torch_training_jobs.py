"""The training jobs of torch_jobs.py. bench/jobs/training.go has the same models and sizes."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import job_inputs
import torch
import turns
from torch import Tensor, nn


def channels_last(model_or_images: Any) -> Any:
    """Gives the layout in which PyTorch's convolutions are fastest on a CPU."""
    return model_or_images.to(memory_format=torch.channels_last)


def trainer(model: nn.Module, logits: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], float]:
    """Returns a step of AdamW on the cross-entropy of logits(x) against y."""
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step(x: Tensor, y: Tensor) -> float:
        loss = nn.functional.cross_entropy(logits(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def image_step(model: nn.Module, batch: int, side: int, classes: int) -> turns.Call:
    model, images = channels_last(model), channels_last(torch.randn(batch, 3, side, side))
    return partial(trainer(model, model), images, torch.randint(classes, (batch,)))


def resnet(_: Path) -> turns.Call:
    import torchvision

    return image_step(torchvision.models.resnet18(), batch=16, side=160, classes=1000)


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride=stride, padding=kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class InvertedResidual(nn.Module):
    """MobileNetV2's block. One that changes the width halves the image, and has no shortcut."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden, self.shortcut = 4 * inputs, inputs == outputs
        expand = conv_norm(inputs, hidden, 1)
        depthwise = conv_norm(hidden, hidden, 3, stride=1 if self.shortcut else 2, groups=hidden)
        self.body = nn.Sequential(*expand, nn.SiLU(), *depthwise, nn.SiLU(), *conv_norm(hidden, outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.shortcut else self.body(x)


def mobile(_: Path) -> turns.Call:
    widths = [16, 24, 24, 40, 40, 80, 80]
    stem = [*conv_norm(3, widths[0], 3, stride=2), nn.SiLU()]
    blocks = itertools.starmap(InvertedResidual, itertools.pairwise(widths))
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 100)]
    return image_step(nn.Sequential(*stem, *blocks, *head), batch=32, side=128, classes=100)


def lstm(_: Path) -> turns.Call:
    vocabulary, time, batch = 100, 100, 32
    embedding, recurrent, head = nn.Embedding(vocabulary, 128), nn.LSTM(128, 256, num_layers=2), nn.Linear(256, vocabulary)

    def logits(ids: Tensor) -> Tensor:
        states, _ = recurrent(embedding(ids))
        return head(states.reshape(time * batch, -1))

    step = trainer(nn.ModuleList([embedding, recurrent, head]), logits)
    return partial(step, torch.randint(vocabulary, (time, batch)), torch.randint(vocabulary, (time * batch,)))


def bert(_: Path) -> turns.Call:
    import transformers

    encoder = transformers.AutoModel.from_pretrained(job_inputs.MINILM, attention_probs_dropout_prob=0, add_pooling_layer=False)
    head, batch = nn.Linear(384, 2), 16
    step = trainer(nn.ModuleList([encoder, head]), lambda ids: head(encoder(ids).last_hidden_state.mean(dim=1)))
    extra = 0

    def four_steps() -> None:
        nonlocal extra
        for shortest in range(20, 60, 10):
            extra = (extra + 11) % 47
            step(torch.randint(30_000, (batch, shortest + extra)), torch.randint(2, (batch,)))

    return four_steps


def gpt2(_: Path) -> turns.Call:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_pdrop=0)
    ids = torch.randint(50_000, (1, 512))
    return partial(trainer(model, lambda x: model(x, use_cache=False).logits[0]), ids, ids[0])


JOBS: dict[str, job_inputs.Job] = {f"train-{job.__name__}": job for job in (resnet, mobile, lstm, bert, gpt2)}
