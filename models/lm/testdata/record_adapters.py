"""Records adapters of peft on the tiny checkpoints, and the logits that they give.

Run it in models/lm, as `python testdata/record_adapters.py`. With a folder, it loads
the adapters in that instead, and writes each one's logits beside it, and the adapter
again as peft saves it.
"""

import json
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

IDS = torch.tensor([[5, 9, 3, 17]])
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "transposed": (
        "gpt2",
        {"target_modules": ["c_attn", "attn.c_proj"], "fan_in_fan_out": True},
    ),
    "patterns": (
        "llama",
        {
            "target_modules": r"(?!.*\.0\.mlp).*\.(q|v|down)_proj",
            "use_rslora": True,
            "rank_pattern": {r"1\.self_attn\.v_proj": 3, "v_proj": 1},
            "alpha_pattern": {"q_proj": 1},
            "modules_to_save": ["model.norm"],
        },
    ),
    "head": (
        "qwen2",
        {
            "target_modules": ["k_proj", "lm_head"],
            "bias": "lora_only",
            "layers_to_transform": [1],
        },
    ),
    "embedding": ("gpt2", {"target_modules": ["c_fc"], "modules_to_save": ["wte"]}),
}


def write_logits(model: Any, folder: Path) -> None:
    more = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    logits = model.eval()(input_ids=IDS, **more).logits[0, -1].tolist()
    (folder / "logits.json").write_text(json.dumps([round(x, 6) for x in logits]))


def record(name: str, base: str, settings: dict[str, Any]) -> None:
    torch.manual_seed(0)
    model = peft.get_peft_model(
        transformers.AutoModelForCausalLM.from_pretrained(
            f"testdata/{base}", dtype=torch.float32
        ),
        peft.LoraConfig(task_type="CAUSAL_LM", r=2, lora_alpha=3, **settings),
    )
    for p in model.parameters():
        if p.requires_grad:
            p.data += 0.2 * torch.randn_like(p)
    folder = Path("testdata/adapters") / name
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    write_logits(model, folder)


def reload(folder: Path) -> None:
    causal = peft.PeftConfig.from_pretrained(folder).task_type == "CAUSAL_LM"
    auto = peft.AutoPeftModelForCausalLM if causal else peft.AutoPeftModelForSeq2SeqLM
    model = auto.from_pretrained(folder, dtype=torch.float32)
    write_logits(model, folder)
    model.save_pretrained(folder / "again")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        for adapter in sorted(Path(sys.argv[1]).iterdir()):
            reload(adapter)
    else:
        for case, (checkpoint, options) in CASES.items():
            record(case, checkpoint, options)
