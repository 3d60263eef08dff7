"""Records what PyTorch's hooks see and do in the tiny checkpoints of the zoo's tests."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as hf

HERE = Path(__file__).parent
IDS = torch.tensor([[5, 9, 2, 17, 30]])
OTHER_IDS = torch.tensor([[5, 9, 11, 17, 30]])

# The library's names for a ViT's layers, and those in its checkpoints.
VIT_NAMES = {
    r"vit\.layers": "vit.encoder.layer",
    "q_proj": "attention.query",
    "k_proj": "attention.key",
    "v_proj": "attention.value",
    "o_proj": "output.dense",
    r"mlp\.fc1": "intermediate.dense",
    r"mlp\.activation_fn": "intermediate",
    r"mlp\.fc2": "output.dense",
}


def wave(phase: int, *shape: int) -> torch.Tensor:
    x = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(0.37 * x * x + x + phase).reshape(shape).float()


def rounded(x: torch.Tensor) -> list[float]:
    return [float(f"{value:.6g}") for value in x.flatten().tolist()]


def outputs(model: Any, run: Callable[[], Any]) -> dict[str, list[float]]:
    """Returns the size of each layer's first output, and a weighted sum of it."""
    seen: dict[str, list[float]] = {}

    def note(name: str, _layer: Any, _inputs: Any, y: Any) -> None:
        y = (y if isinstance(y, torch.Tensor) else y[0]).flatten()
        seen.setdefault(name, [len(y), *rounded(y @ wave(1, len(y)) / len(y) ** 0.5)])

    for name, layer in model.eval().named_modules():
        if name and not re.search("drop|aa$", name):
            layer.register_forward_hook(partial(note, name))
    run()
    return seen


def checkpoint_name(name: str) -> str:
    for pattern, replacement in VIT_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def load(kind: Any, path: str) -> Any:
    return kind.from_pretrained(HERE / ".." / path, dtype="float32").eval()


def resnet() -> Any:
    folder = HERE / "../vision/testdata/timm"
    return timm.create_model(f"local-dir:{folder}", pretrained=True).float().eval()


def layers() -> dict[str, dict[str, list[float]]]:
    gpt2 = load(hf.GPT2Model, "lm/testdata/gpt2")
    llama = load(hf.LlamaForCausalLM, "lm/testdata/llama")
    bert = load(hf.BertModel, "bert/testdata/tiny")
    vit = load(hf.ViTForImageClassification, "vision/testdata/vit")
    whisper = load(hf.WhisperForConditionalGeneration, "whisper/testdata/english")
    net = resnet()
    of_vit = outputs(vit, lambda: vit(wave(0, 1, 3, 24, 24)))
    return {
        "gpt2": outputs(gpt2, lambda: gpt2(IDS)),
        "llama": outputs(llama, lambda: llama(IDS)),
        "bert": outputs(bert, lambda: bert(IDS)),
        "vit": {checkpoint_name(name): y for name, y in of_vit.items()},
        "whisper": outputs(
            whisper, lambda: whisper(wave(0, 1, 12, 200), decoder_input_ids=IDS)
        ),
        "resnet": outputs(net, lambda: net(wave(0, 1, 3, 40, 40))),
    }


def grad_cam() -> list[float]:
    model = resnet()
    seen: dict[str, torch.Tensor] = {}
    model.layer3.register_forward_hook(lambda _m, _x, y: seen.update(maps=y))
    model.layer3.register_full_backward_hook(lambda _m, _x, g: seen.update(grad=g[0]))
    model(wave(0, 1, 3, 64, 64))[0, 2].backward()
    return rounded((seen["grad"].mean((2, 3), keepdim=True) * seen["maps"]).sum(1))


def interventions() -> dict[str, Any]:
    model = load(hf.GPT2LMHeadModel, "lm/testdata/gpt2")
    block, direction = model.transformer.h[0], 3 * wave(2, 32)
    with block.register_forward_hook(lambda _m, _x, y: y + direction):
        ids = IDS
        for _ in range(8):
            ids = torch.cat([ids, model(ids).logits[:, -1:].argmax(-1)], 1)
        steered = model(IDS).logits[0, -1]

    kept = []
    with block.mlp.register_forward_hook(lambda _m, _x, y: kept.append(y)):
        model(OTHER_IDS)
    third = torch.arange(5)[:, None] == 2
    with block.mlp.register_forward_hook(lambda _m, _x, y: kept[0].where(third, y)):
        patched = model(IDS).logits[0, -1]

    with block.mlp.register_full_backward_pre_hook(lambda _m, g: (g[0].relu(),)):
        model(IDS).logits[0, -1, 3].backward()
    return {
        "greedy": ids[0, 5:].tolist(),
        "steered": rounded(steered),
        "patched": rounded(patched),
        "guided": rounded(block.ln_1.weight.grad),
        "cam": grad_cam(),
    }


if __name__ == "__main__":
    for file, answers in {"layers": layers(), "hooks": interventions()}.items():
        rows = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers.items()]
        (HERE / f"{file}.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
