"""Records the logits and gradients of a tiny checkpoint of each decoder."""

from pathlib import Path
from typing import Any

import torch
import transformers as hf

from models.internal.oracle.testdata import tiny

HERE = Path(__file__).parent
IDS = torch.tensor([[5, 9, 2, 17, 30, 8, 8, 21, 3], [31, 4, 12, 6, 25, 19, 2, 7, 14]])


def record(name: str, model: Any, **options: Any) -> None:
    def run(ids: torch.Tensor) -> tiny.Tensors:
        return {"logits": model(ids).logits}

    tiny.record(HERE / name, model, {"ids": IDS}, run, **options)


def as_gpt2(gradients: tiny.Tensors) -> tiny.Tensors:
    return {
        name.removeprefix("transformer."): g.t() if ".c_" in name else g
        for name, g in gradients.items()
    }


def main() -> None:
    for name in ["gpt2", "llama", "mistral", "qwen2"]:  # which record_lm.py made
        model = hf.AutoModelForCausalLM.from_pretrained(HERE / name, dtype="float32")
        record(name, model, save=None, adapt=as_gpt2)


if __name__ == "__main__":
    main()
