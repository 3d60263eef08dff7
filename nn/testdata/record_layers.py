"""Records PyTorch's answers for the tests of package nn: python record_layers.py"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations, parametrize, rnn

Call = Callable[..., Any]


def wave(shape: tuple[int, ...] | torch.Size, phase: int) -> Tensor:
    """Returns numbers that the Go tests can make again."""
    i = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(0.37 * i * i + i + phase).float().reshape(shape)


def pack(t: Tensor) -> dict[str, Any]:
    return {
        "shape": list(t.shape),
        "data": [float(f"{x:.7g}") for x in t.flatten().tolist()],
    }


def flatten(result: Any) -> list[Tensor]:
    return (
        [result]
        if isinstance(result, Tensor)
        else [t for r in result if r is not None for t in flatten(r)]
    )


def record(
    layer: nn.Module, *shapes: tuple[int, ...], call: Call | None = None
) -> dict[str, Any]:
    """Runs a layer forward and backward in training, and then forward in evaluation."""
    named = sorted(layer.named_parameters())
    for phase, (_, p) in enumerate(named):
        p.data = wave(p.shape, phase)
    inputs = [wave(shape, 10 + i).requires_grad_() for i, shape in enumerate(shapes)]

    def run() -> list[Tensor]:
        return flatten(call(layer, *inputs) if call else layer(*inputs))

    outputs = run()
    torch.stack(
        [(y * wave(y.shape, 20 + i)).sum() for i, y in enumerate(outputs)]
    ).sum().backward()
    answers = {f"output {i}": y for i, y in enumerate(outputs)}
    answers |= {
        f"gradient of input {i}": x.grad
        for i, x in enumerate(inputs)
        if x.grad is not None
    }
    answers |= {
        f"gradient of {name}": p.grad for name, p in named if p.grad is not None
    }
    answers |= dict(layer.named_buffers())
    if list(layer.buffers()):
        layer.eval()
        answers["evaluated"] = run()[0]
    return {
        "inputs": shapes,
        "state": {name: list(t.shape) for name, t in layer.state_dict().items()},
        "answers": {name: pack(t) for name, t in answers.items()},
    }


def look_up(layer: nn.Module) -> Any:
    return layer(torch.tensor([[1, 4, 1], [0, 2, 2]]))


def with_pair(layer: nn.Module, x: Tensor, h: Tensor, c: Tensor) -> Any:
    return layer(x, (h, c))


def attend_causally(layer: nn.Module, x: Tensor) -> Any:
    return layer(x, x, x, attn_mask=torch.ones(3, 3).triu(1).bool(), need_weights=False)


def attend_masked(layer: nn.Module, q: Tensor, k: Tensor, v: Tensor) -> Any:
    padding = torch.tensor([[False, False, False, True], [False, True, False, False]])
    return layer(q, k, v, key_padding_mask=padding, need_weights=False)


def packed(lengths: list[int]) -> Call:
    def call(layer: Any, x: Tensor, *state: Tensor) -> Any:
        first = layer.batch_first
        sequences = rnn.pack_padded_sequence(x, torch.tensor(lengths), first, enforce_sorted=False)
        y, last = layer(sequences, state if len(state) > 1 else next(iter(state), None))
        return rnn.pad_packed_sequence(y, first, total_length=x.shape[first])[0], last

    return call


def padded() -> dict[str, Any]:
    return {
        "LSTM with lengths": record(
            nn.LSTM(3, 2, 2, bidirectional=True),
            (4, 3, 3),
            (4, 3, 2),
            (4, 3, 2),
            call=packed([2, 4, 1]),
        ),
        "GRU with lengths": record(
            nn.GRU(3, 2, batch_first=True, bidirectional=True),
            (2, 5, 3),
            call=packed([1, 3]),
        ),
        "RNN with lengths": record(
            nn.RNN(3, 2), (3, 2, 3), (1, 2, 2), call=packed([3, 2])
        ),
    }


def padding(lengths: list[int], size: int) -> Tensor:
    return torch.arange(size) >= torch.tensor(lengths)[:, None]


def later(size: int) -> Tensor:
    return torch.ones(size, size).triu(1).bool()


def encode_masked(layer: nn.Module, x: Tensor) -> Any:
    hidden = torch.zeros(2, 3).masked_fill(padding([3, 2], 3), -torch.inf)
    return layer(x, wave((4, 3, 3), 5), hidden)


def translate(layer: nn.Module, source: Tensor, target: Tensor) -> Any:
    return layer(
        source,
        target,
        tgt_mask=later(3),
        memory_mask=torch.eye(3, 4).roll(1, 1).bool(),
        src_key_padding_mask=padding([4, 2], 4),
        tgt_key_padding_mask=padding([2, 3], 3),
        memory_key_padding_mask=padding([4, 2], 4),
    )


def transformers() -> dict[str, Any]:
    gelu = nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu", 0.1, True, True, False)
    return {
        "encoder layer": record(gelu, (2, 3, 4), call=encode_masked),
        "causal encoder": record(
            nn.TransformerEncoder(
                nn.TransformerEncoderLayer(4, 2, 6, 0), 2, enable_nested_tensor=False
            ),
            (3, 2, 4),
            call=lambda layer, x: layer(x, later(3)),
        ),
        "decoder layer": record(
            nn.TransformerDecoderLayer(4, 2, 6, 0, batch_first=True, norm_first=True),
            (2, 3, 4),
            (2, 4, 4),
            call=lambda layer, x, memory: layer(x, memory, later(3)),
        ),
        "transformer": record(
            nn.Transformer(4, 2, 1, 1, 6, 0), (4, 2, 4), (3, 2, 4), call=translate
        ),
    }


def train_parametrized(layer: Any, *shape: int) -> dict[str, Any]:
    """Takes three steps of two passes each, as a discriminator does, then evaluates, and removes the parametrization."""
    for phase, (_, t) in enumerate(sorted(layer.state_dict().items())):
        t.copy_(wave(t.shape, phase))
    opt, answers = torch.optim.SGD(layer.parameters(), 0.05), {}
    for step in range(3):
        opt.zero_grad()
        y = layer(wave(shape, 10 + step)) - layer(wave(shape, 15 + step))
        (y * wave(y.shape, 20)).sum().backward()
        opt.step()
        answers[f"output {step}"] = y
    answers["evaluated"] = layer.eval()(wave(shape, 10))
    answers |= {name: t.clone() for name, t in layer.state_dict().items()}
    state = {name: list(t.shape) for name, t in layer.state_dict().items()}
    parametrize.remove_parametrizations(layer.train(), "weight")
    answers["removed"] = layer.weight
    return {
        "inputs": [shape],
        "state": state,
        "answers": {name: pack(t) for name, t in answers.items()},
    }


def parametrized() -> dict[str, Any]:
    spectral, weight = parametrizations.spectral_norm, parametrizations.weight_norm
    return {
        "spectral Linear": train_parametrized(spectral(nn.Linear(5, 3)), 2, 5),
        "spectral Conv2d": train_parametrized(
            spectral(nn.Conv2d(2, 3, 2), n_power_iterations=2), 1, 2, 3, 3
        ),
        "spectral ConvTranspose1d": train_parametrized(
            spectral(nn.ConvTranspose1d(2, 3, 2)), 1, 2, 3
        ),
        "weight-normed Linear": train_parametrized(
            weight(nn.Linear(5, 3), dim=-1), 2, 5
        ),
        "weight-normed Conv1d": train_parametrized(
            weight(nn.Conv1d(2, 3, 2), dim=2), 1, 2, 4
        ),
        "weight-normed ConvTranspose2d": train_parametrized(
            weight(nn.ConvTranspose2d(2, 3, 2)), 1, 2, 2, 2
        ),
    }


def layers() -> dict[str, Any]:
    return {
        "Linear": record(nn.Linear(5, 3), (2, 3, 5)),
        "Linear of a vector": record(nn.Linear(5, 3, bias=False), (5,)),
        "Conv1d": record(nn.Conv1d(4, 2, 3, stride=2, padding=1, groups=2), (2, 4, 7)),
        "Conv2d": record(
            nn.Conv2d(2, 3, (2, 3), stride=(2, 1), padding=(1, 0), dilation=(1, 2)),
            (2, 2, 4, 6),
        ),
        "ConvTranspose1d": record(
            nn.ConvTranspose1d(4, 6, 3, stride=2, output_padding=1, groups=2), (1, 4, 3)
        ),
        "ConvTranspose2d": record(
            nn.ConvTranspose2d(2, 3, 3, stride=2, padding=1, bias=False), (1, 2, 3, 2)
        ),
        "BatchNorm": record(nn.BatchNorm2d(3), (2, 3, 2, 3)),
        "BatchNorm without weights": record(
            nn.BatchNorm1d(3, eps=0.1, momentum=0.3, affine=False), (5, 3)
        ),
        "LayerNorm": record(nn.LayerNorm(5), (2, 3, 5)),
        "LayerNorm without bias": record(nn.LayerNorm(5, eps=0.1, bias=False), (3, 5)),
        "RMSNorm": record(nn.RMSNorm(5), (3, 5)),
        "GroupNorm": record(nn.GroupNorm(2, 6), (2, 6, 2, 2)),
        "InstanceNorm": record(nn.InstanceNorm1d(3), (2, 3, 5)),
        "InstanceNorm with weights": record(
            nn.InstanceNorm2d(2, affine=True), (2, 2, 3, 2)
        ),
        "Embedding": record(nn.Embedding(5, 3, padding_idx=2), call=look_up),
        "LSTMCell": record(nn.LSTMCell(3, 2), (2, 3), (2, 2), (2, 2), call=with_pair),
        "GRUCell": record(nn.GRUCell(3, 2, bias=False), (2, 3), (2, 2)),
        "LSTM": record(
            nn.LSTM(3, 2, 2, bidirectional=True),
            (3, 2, 3),
            (4, 2, 2),
            (4, 2, 2),
            call=with_pair,
        ),
        "GRU": record(nn.GRU(3, 2, batch_first=True), (2, 3, 3)),
        "RNN": record(nn.RNN(3, 2, 2, nonlinearity="relu", bidirectional=True), (4, 2, 3), (4, 2, 2)),
        "RNNCell": record(nn.RNNCell(3, 2), (2, 3), (2, 2)),
        "causal attention": record(
            nn.MultiheadAttention(4, 2, batch_first=True),
            (2, 3, 4),
            call=attend_causally,
        ),
        "cross attention": record(
            nn.MultiheadAttention(4, 2, bias=False),
            (3, 2, 4),
            (4, 2, 4),
            (4, 2, 4),
            call=attend_masked,
        ),
        "activations": record(
            nn.Sequential(
                nn.GELU(), nn.SiLU(), nn.Tanh(), nn.ReLU(), nn.Sigmoid(), nn.Flatten()
            ),
            (2, 2, 3),
        ),
        "pools": record(
            nn.Sequential(
                nn.MaxPool2d(2, 1, 1),
                nn.AvgPool2d((3, 2), ceil_mode=True),
                nn.AdaptiveAvgPool2d((2, 2)),
            ),
            (1, 2, 6, 6),
        ),
    }


def initial() -> dict[str, Any]:
    """Returns the mean, the standard deviation and the kurtosis of each tensor of some new layers."""
    torch.manual_seed(0)
    model = nn.ModuleDict(
        {
            "linear": nn.Linear(8, 2048),
            "conv": nn.Conv2d(4, 2048, 2, groups=2),
            "transposed": nn.ConvTranspose1d(4, 2048, 3, groups=2),
            "embedding": nn.Embedding(2048, 8),
            "cell": nn.LSTMCell(8, 512),
            "attention": nn.MultiheadAttention(64, 2),
            "norm": nn.BatchNorm1d(8),
        }
    )
    moments = {}
    for name, t in model.state_dict().items():
        centered = t.double() - t.double().mean()
        variance = centered.square().mean().item()
        kurtosis = centered.pow(4).mean().item() / variance**2 if variance else 0
        moments[name] = [
            round(x, 4) for x in (t.double().mean().item(), variance**0.5, kurtosis)
        ]
    return moments


def save(name: str, cases: dict[str, Any]) -> None:
    lines = [
        f"{json.dumps(key)}:{json.dumps(case, separators=(',', ':'))}"
        for key, case in cases.items()
    ]
    Path(__file__).with_name(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    save("layers.json", layers() | padded() | transformers())
    save("parametrized.json", parametrized())
    save("initial.json", initial())
