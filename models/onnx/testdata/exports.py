"""Exports small networks as users do, and records ONNX Runtime's answers at other sizes. Usage: exports.py FOLDER [PATTERN]"""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
import transformers
from cases import Values, record
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor, nn
from torch.nn import functional as F

FOLDER, PATTERN = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else ""
Inputs = dict[str, Tensor]
Axes = dict[str, dict[int, str]]
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
torch.manual_seed(0)


def arrays(runs: list[Inputs]) -> list[Values]:
    return [{name: t.numpy() for name, t in inputs.items()} for inputs in runs]


def export(name: str, model: nn.Module, runs: list[Inputs], axes: Axes, dynamo: bool, **options: Any) -> Path:
    """Exports at the sizes of the first run, and records the others."""
    path, example = FOLDER / f"{name}_{'dynamo' if dynamo else 'script'}.onnx", runs[0]
    if dynamo:
        shapes = tuple({axis: torch.export.Dim.DYNAMIC for axis in axes.get(key, {})} for key in example)
        options["dynamic_shapes"] = (shapes,) if isinstance(model, Call) else shapes
    else:
        options["dynamic_axes"] = axes
    torch.onnx.export(model.eval(), tuple(example.values()), path, input_names=list(example), dynamo=dynamo, verbose=False, **options)
    record(path, arrays(runs[1:]), 1e-4)
    return path


def shaken(model: nn.Module) -> nn.Module:
    for name, t in model.state_dict().items():
        if t.is_floating_point():
            t.copy_(t.abs() + 0.5 if "running_var" in name else t + 0.1 * torch.randn_like(t))
    return model


class Call(nn.Module):
    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = shaken(model), call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.model, *inputs)


def derived(source: Path, name: str, runs: list[Inputs], make: Callable[[Path], object], tolerance: float = 1e-4) -> None:
    path = source.with_name(f"{source.stem}_{name}.onnx")
    make(path)
    record(path, arrays(runs[1:]), tolerance)


def optimised(source: Path, path: Path) -> None:
    """Saves the graph with ONNX Runtime's own fusions."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, str(path)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def in_four_bits(source: Path, path: Path, symmetric: bool) -> None:
    packer = MatMulNBitsQuantizer(onnx.load(source), block_size=16, is_symmetric=symmetric, op_types_to_quantize=("MatMul", "Gather"))
    packer.process()
    packer.model.save_model_to_file(str(path))


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, runs: list[Inputs]) -> None:
        self.rest: Iterator[Values] = iter(arrays(runs))

    def get_next(self) -> Values | None:
        return next(self.rest, None)


def quantised(source: Path, runs: list[Inputs]) -> None:
    """A rounding that falls the other way moves a result by a step or two of 255."""
    for name, form, kind in (("qdq", "QDQ", "QInt8"), ("operators", "QOperator", "QUInt8")):
        options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[kind], "per_channel": True}
        derived(source, name, runs, lambda path: quantization.quantize_static(source, path, Calibration(runs), **options), 0.02)  # noqa: B023
    derived(source, "dynamic", runs, lambda path: quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8), 0.02)


def tokens(batch: int, length: int, past: int = 0) -> Inputs:
    mask = torch.ones(batch, past + length, dtype=torch.long)
    mask[1:, 1] = 0
    return {"input_ids": torch.randint(50, (batch, length)), "attention_mask": mask}


def encoder() -> None:
    runs = [tokens(*size) for size in ((2, 5), (3, 7), (1, 4), (2, 9), (4, 11), (2, 13))]
    axes = {name: {0: "batch", 1: "length"} for name in runs[0]}
    for kind in ("eager", "sdpa"):
        config = transformers.BertConfig(vocab_size=50, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=48, attn_implementation=kind)
        model = Call(transformers.BertModel(config), lambda model, ids, mask: model(ids, mask).last_hidden_state)
        export(f"bert_{kind}", model, runs, axes, True)
        path = export(f"bert_{kind}", model, runs, axes, False, opset_version=14)
    export("bert_opset23", model, runs, axes, True, opset_version=23)
    later = export("bert_opset21", model, runs, axes, True, opset_version=21)
    derived(path, "optimised", runs, lambda to: optimised(path, to))
    derived(path, "fused", runs, lambda to: optimize_model(str(path), "bert", 2, 32, opt_level=0).save_model_to_file(str(to)))
    for symmetric in (False, True):
        derived(later, f"q4_{symmetric}", runs, lambda to: in_four_bits(later, to, symmetric))  # noqa: B023
    derived(path, "dynamic", runs, lambda to: quantization.quantize_dynamic(path, to), 0.02)
    derived(path, "dynamic_optimised", runs, lambda to: optimised(path.with_stem(path.stem + "_dynamic"), to), 0.02)


def with_cache(model: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
    cache = transformers.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    logits = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
    return logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))


def decoder() -> None:
    """The inputs and outputs are those that Optimum gives a decoder."""
    caches = [f"past_key_values.{layer}.{kind}" for layer in range(2) for kind in ("key", "value")]
    axes = {"input_ids": {0: "batch", 1: "length"}, "attention_mask": {0: "batch", 1: "total"}, "position_ids": {0: "batch", 1: "length"}}
    axes |= {name: {0: "batch", 2: "past"} for name in caches}
    llama = transformers.LlamaConfig(vocab_size=50, hidden_size=32, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, intermediate_size=48)
    gpt2 = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2, n_positions=64, attn_implementation="eager")
    runs = [
        tokens(batch, length, past)
        | {"position_ids": torch.arange(past, past + length).repeat(batch, 1)}
        | {name: torch.randn(batch, 2, past, 8) for name in caches}
        for batch, length, past in ((2, 3, 4), (1, 6, 0), (1, 1, 6), (1, 1, 7), (1, 1, 8), (1, 1, 9), (3, 2, 5))
    ]
    for name, network in (("llama", transformers.LlamaForCausalLM(llama)), ("gpt2", transformers.GPT2LMHeadModel(gpt2))):
        model, outputs = Call(network, with_cache), ["logits", *(cache.replace("past_key_values", "present") for cache in caches)]
        export(name, model, runs, axes, True, output_names=outputs)
        path = export(name, model, runs, axes, False, output_names=outputs, opset_version=17)
        derived(path, "optimised", runs, lambda to: optimised(path, to))  # noqa: B023


class Pictures(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1, ceil_mode=True))
        self.block = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.ReLU6(), nn.Conv2d(8, 8, 1), nn.LeakyReLU(), nn.AvgPool2d(3, 1, 1))
        self.up = nn.Sequential(nn.ConvTranspose2d(16, 8, 3, 2, 1, 1), nn.GroupNorm(2, 8), nn.Hardswish(), nn.PixelShuffle(2), nn.ReflectionPad2d(1))
        self.head = nn.Linear(8, 5)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        x = self.stem(image)
        y = x + self.block(x) * x.mean((2, 3), keepdim=True).sigmoid()
        resized = F.interpolate(self.up(torch.cat([x, y], 1)), image.shape[2:], mode="bilinear")
        return self.head(F.adaptive_avg_pool2d(y, 1).flatten(1)).softmax(1), resized, F.interpolate(y, scale_factor=2.0)


def convolutional() -> None:
    runs = [{"image": torch.randn(batch, 3, height, width)} for batch, height, width in ((2, 16, 20), (1, 24, 24), (3, 17, 31), (2, 40, 18))]
    axes, model = {"image": {0: "batch", 2: "height", 3: "width"}}, shaken(Pictures())
    export("pictures", model, runs, axes, True)
    export("pictures_unfolded", model, runs, axes, False, opset_version=11, do_constant_folding=False)
    path = export("pictures", model, runs, axes, False, opset_version=17)
    derived(path, "optimised", runs, lambda to: optimised(path, to))
    quantised(path, runs)


def packed(model: nn.Module, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    y, (h, _) = model(nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
    return nn.utils.rnn.pad_packed_sequence(y)[0], h


class Search(nn.Module):
    """Has a loop that the data ends, a branch and a list."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.Linear(6, 6)

    def forward(self, x: Tensor) -> Tensor:
        h, steps = x[0], [x[0]]
        while bool(h.abs().sum() > 0.5) and len(steps) < x.shape[0]:
            h = self.cell(h + x[len(steps)]).tanh() if bool(h.sum() > 0) else h * -0.5
            steps.append(h)
        return torch.stack(steps)


def recurrent() -> None:
    sizes, axes = ((5, 2), (7, 3), (1, 1), (12, 2), (20, 4)), {"x": {0: "time", 1: "batch"}}
    runs = [{"x": torch.randn(time, batch, 6)} for time, batch in sizes]
    for name, layer in (("lstm", nn.LSTM), ("gru", nn.GRU), ("rnn", nn.RNN)):
        model = Call(layer(6, 8, 2, bidirectional=True), lambda model, x: model(x)[0])
        export(name, model, runs, axes, False)
        export(name, model, [{"x": torch.randn(5, batch, 6)} for batch in (2, 1, 3, 7)], {"x": {1: "batch"}}, True)  # which fixes the length
    export("search", torch.jit.script(Search()), runs, axes, False)
    runs = [run | {"lengths": torch.randint(1, len(run["x"]) + 1, (run["x"].shape[1],)).index_fill(0, torch.tensor(0), len(run["x"]))} for run in runs]
    export("packed", Call(nn.LSTM(6, 8, bidirectional=True), packed), runs, axes | {"lengths": {0: "batch"}}, False)


for family in (encoder, decoder, convolutional, recurrent):
    if re.search(PATTERN, family.__name__):
        family()
