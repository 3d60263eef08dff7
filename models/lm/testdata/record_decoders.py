"""Records the logits and gradients of a tiny checkpoint of each decoder.

It writes most of them as GGUF too, and fails unless llama.cpp gives transformers' logits from that.
"""

import copy
import json
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import torch
import transformers as hf

from models.internal.oracle.testdata import tiny

HERE = Path(__file__).parent
IDS = torch.tensor([[5, 9, 2, 17, 30, 8, 8, 21, 3], [31, 4, 12, 6, 25, 19, 2, 7, 14]])
SHORT = 6  # Phi-3's original context
SIZES = {
    "vocab_size": 32,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "pad_token_id": 8,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
GEMMA = GROUPED | {"sliding_window": 4, "query_pre_attn_scalar": 8}
GEMMA3 = GEMMA | {
    "model_type": "gemma3_text",
    "sliding_window_pattern": 2,
    "rope_theta": 300.0,
    "rope_local_base_freq": 20.0,
    "rope_scaling": {"rope_type": "linear", "factor": 2.0},
}
QWEN3_MOE = GROUPED | {
    "model_type": "qwen3_moe",
    "moe_intermediate_size": 8,
    "num_experts": 5,
    "num_experts_per_tok": 3,
}
# These are spelled as published models have them.
CONFIGS: dict[str, dict[str, Any]] = {
    "qwen3": GROUPED | {"model_type": "qwen3", "tie_word_embeddings": True},
    "qwen3_moe": QWEN3_MOE | {"norm_topk_prob": True},
    "qwen3_mixed": QWEN3_MOE
    | {
        "decoder_sparse_step": 2,
        "attention_bias": True,
        "use_sliding_window": True,
        "sliding_window": 5,
    },
    "mixtral": GROUPED
    | {
        "model_type": "mixtral",
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_local_experts": 4,
    },
    "phi3": SIZES
    | {
        "model_type": "phi3",
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": SHORT,
        "rope_scaling": {
            "type": "longrope",
            "short_factor": [1.0, 1.5, 2.0],
            "long_factor": [3.0, 5.0, 9.0],
        },
    },
    "gemma2": GEMMA
    | {
        "model_type": "gemma2",
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "gemma3_text": GEMMA3,
    "gemma3": {
        "model_type": "gemma3",
        "mm_tokens_per_image": 1,
        "text_config": GEMMA3 | {"query_pre_attn_scalar": 5},
        "vision_config": {
            "hidden_size": 4,
            "intermediate_size": 4,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "image_size": 2,
            "patch_size": 2,
            "vision_use_head": False,
        },
    },
    "gpt_neox": SIZES
    | {"model_type": "gpt_neox", "num_attention_heads": 2, "rotary_pct": 0.5},
}
# These keep transformers' spelling of today.
RESAVED = {"gemma3_text", "qwen3_mixed"}
GGUF = {
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "mixtral": "llama",
    "phi3": "phi3",
    "gemma2": "gemma2",
    "gemma3_text": "gemma3",
    "gpt_neox": "gptneox",
}


def record(name: str, model: Any, **options: Any) -> None:
    def run(ids: torch.Tensor) -> tiny.Tensors:
        y = model(ids, output_hidden_states=True)
        outputs = {"logits": y.logits, "states": torch.stack(y.hidden_states)[:, 0, -1]}
        if name == "phi3":
            outputs["short"] = model(ids[:, :SHORT]).logits
        return outputs

    def own(_saved: tiny.Tensors) -> tiny.Tensors:
        """Returns the gradients as the model has them, and not as its checkpoint does."""
        return {
            key.removeprefix("transformer.").replace("language_model.", ""): (
                p.grad.t() if ".c_" in key else p.grad
            )
            for key, p in model.named_parameters()
            if p.grad is not None
        }

    tiny.record(HERE / name, model, {"ids": IDS}, run, adapt=own, **options)


def build(config: dict[str, Any]) -> Any:
    settings = hf.AutoConfig.for_model(**copy.deepcopy(config))
    model = hf.AutoModelForCausalLM.from_config(settings, attn_implementation="eager")
    for name, p in tiny.randomize(model).named_parameters():
        if config["model_type"] == "mixtral" and ".experts." in name:
            p.data = (p.data * 128).round().clamp(-127, 127) / 128
            p.data[..., 0] = 127 / 128  # so that Q8_0 holds them exactly
    return model


def gguf_tensors(model: Any, architecture: str) -> tiny.Tensors:
    c, tensors = model.config, {}
    for name, p in model.named_parameters():
        t = p.detach()
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            t = t.unflatten(0, (-1, 2, c.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        elif "query_key_value" in name:
            heads = t.unflatten(0, (c.num_attention_heads, 3, -1))
            t = heads.transpose(0, 1).flatten(0, 2)
        elif "gemma" in architecture and "norm" in name:
            t = t + 1
        if name.endswith("experts.gate_up_proj"):
            for half, kind in zip(t.chunk(2, 1), ["gate", "up"], strict=True):
                tensors[name.replace("gate_up", kind) + ".weight"] = half
        else:
            tensors[name + ".weight" if ".experts." in name else name] = t
    return tensors


def write_settings(w: gguf.GGUFWriter, model: Any) -> None:
    c = model.config
    dim = getattr(c, "head_dim", c.hidden_size // c.num_attention_heads)
    rope = c.rope_parameters.get("full_attention", c.rope_parameters)
    w.add_tokenizer_model("none")
    w.add_vocab_size(c.vocab_size)
    w.add_context_length(c.max_position_embeddings)
    w.add_embedding_length(c.hidden_size)
    w.add_feed_forward_length(c.intermediate_size)
    w.add_block_count(c.num_hidden_layers)
    w.add_head_count(c.num_attention_heads)
    w.add_key_length(dim)
    w.add_value_length(dim)
    w.add_rope_freq_base(rope["rope_theta"])
    w.add_rope_dimension_count(int(dim * rope.get("partial_rotary_factor", 1)))
    for key, add in {
        "num_key_value_heads": w.add_head_count_kv,
        "rms_norm_eps": w.add_layer_norm_rms_eps,
        "layer_norm_eps": w.add_layer_norm_eps,
        "use_parallel_residual": w.add_parallel_residual,
        "num_experts": w.add_expert_count,
        "num_experts_per_tok": w.add_expert_used_count,
        "moe_intermediate_size": w.add_expert_feed_forward_length,
        "sliding_window": w.add_sliding_window,
        "sliding_window_pattern": w.add_sliding_window_pattern,
        "attn_logit_softcapping": w.add_attn_logit_softcapping,
        "final_logit_softcapping": w.add_final_logit_softcapping,
    }.items():
        if getattr(c, key, None) is not None:
            add(getattr(c, key))
    if rope["rope_type"] == "linear":
        w.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        w.add_rope_scaling_factor(rope["factor"])
        w.add_rope_freq_base_swa(c.rope_parameters["sliding_attention"]["rope_theta"])
    if rope["rope_type"] == "longrope":
        w.add_rope_scaling_orig_ctx_len(SHORT)
        w.add_rope_scaling_attn_factors(model.model.rotary_emb.attention_scaling)
        for kind in ["short", "long"]:
            factors = torch.tensor(rope[f"{kind}_factor"])
            w.add_tensor(f"rope_factors_{kind}.weight", factors.numpy())


def write_gguf(path: Path, model: Any, architecture: str) -> None:
    w, kinds = gguf.GGUFWriter(path, architecture), gguf.GGMLQuantizationType
    write_settings(w, model)
    known = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], 2)
    for name, t in gguf_tensors(model, architecture).items():
        kind = kinds.F32 if t.dim() == 1 else kinds.F16
        if t.dim() == 3 and t.shape[2] == 32:
            kind = kinds.Q8_0
        w.add_tensor(
            str(names.get_name(name, try_suffixes=(".weight", ".bias"))),
            gguf.quantize(t.contiguous().numpy(), kind),
            raw_dtype=kind,
        )
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


def llama_cpp_logits(path: Path) -> torch.Tensor:
    """Returns those after the first row of IDS. The class Llama would need a vocabulary."""
    settings = llama_cpp.llama_model_default_params()
    model = llama_cpp.llama_model_load_from_file(bytes(path), settings)
    assert model is not None
    context = llama_cpp.llama_init_from_model(
        model, llama_cpp.llama_context_default_params()
    )
    assert context is not None
    ids = (llama_cpp.llama_token * IDS.shape[1])(*IDS[0].tolist())
    llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(ids)))
    return torch.tensor(llama_cpp.llama_get_logits(context)[:32])


def main() -> None:
    for name in ["gpt2", "llama", "mistral", "qwen2"]:  # which record_lm.py made
        model = hf.AutoModelForCausalLM.from_pretrained(HERE / name, dtype="float32")
        record(name, model, save=None)
    for name, config in CONFIGS.items():
        model = build(config)
        record(name, model)
        (HERE / name / "generation_config.json").unlink(missing_ok=True)
        if name not in RESAVED:
            (HERE / name / "config.json").write_text(json.dumps(config) + "\n")
        if name in GGUF:
            write_gguf(HERE / f"{name}.gguf", model, GGUF[name])
            theirs = llama_cpp_logits(HERE / f"{name}.gguf")
            difference = (theirs - model(IDS).logits[0, -1]).abs().max().item()
            print(f"{name}: llama.cpp differs by {difference:.2g}")
            # It rounds activations to halves, and for Q8_0 to bytes.
            assert difference < (0.1 if name == "mixtral" else 0.01)


if __name__ == "__main__":
    main()
