"""Records what the libraries make of the tiny models of other packages, with keys of their files changed."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers as hf
from PIL import Image
from sentence_transformers import SentenceTransformer

HERE = Path(__file__).parent
MODELS = HERE.parents[2]
CONFIG, GENERATION = "config.json", "generation_config.json"
PROCESSOR = "preprocessor_config.json"
PROMPT = [5, 9, 2, 30, 5, 9, 17, 41, 8, 5, 9, 2]
PICTURE = MODELS / "vision/testdata/wide.png"
Edits = dict[str, dict[str, Any] | None]  # the new keys of each file; None deletes it


def logits(folder: Path) -> Any:
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model(torch.tensor([PROMPT])).logits[0, -1, :8]


def tokens(folder: Path) -> Any:
    model: Any = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model.generate(torch.tensor([PROMPT]))[0, len(PROMPT) :]


def speech(folder: Path) -> Any:
    model: Any = hf.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
    t = np.arange(27_123) / 16000
    sound = 0.5 * np.sin(9000 * t + 1500 * np.sin(5 * t)) * np.sin(t * t)
    extract = hf.AutoFeatureExtractor.from_pretrained(folder)
    features = extract(sound, sampling_rate=16000, return_tensors="pt").input_features
    rules = model.generation_config
    if not getattr(rules, "return_timestamps", False):
        # A random model has not learnt to give no times when told so.
        rules.suppress_tokens += range(35, model.config.vocab_size)
    ids = model.generate(features, force_unique_generate_call=True)[0]
    return ids[ids < rules.eos_token_id]


def scores(folder: Path) -> Any:
    image = Image.open(PICTURE)
    if "architecture" in json.loads((folder / CONFIG).read_text()):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        prepare = timm.data.create_transform(
            **timm.data.resolve_model_data_config(model)
        )
        return model(prepare(image)[None])[0].softmax(0).topk(5).values
    return [c["score"] for c in hf.pipeline("image-classification", str(folder))(image)]


def vector(folder: Path) -> Any:
    return SentenceTransformer(str(folder)).encode("The [SEP] Quick foxes, " * 9)


YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0}
YARN |= {"original_max_position_embeddings": 64}
MIXED = ["sliding_attention", "full_attention"]
NETWORKS: list[tuple[str, dict[str, Any]]] = [
    ("llama", {"rope_scaling": {}}),
    ("llama", {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    ("llama", {"use_sliding_window": True, "sliding_window": 3, "stray": [1]}),
    ("llama", {"rope_parameters": YARN | {"truncate": False}}),
    ("llama", {"rope_parameters": YARN | {"factor": None}}),
    ("mistral", {"use_sliding_window": False}),
    ("mistral", {"max_window_layers": 1, "attention_bias": True, "mlp_bias": True}),
    ("mistral", {"layer_types": MIXED}),
    ("qwen2", {"attention_bias": True, "layer_types": MIXED}),
    ("qwen2", {"tie_word_embeddings": True}),
    ("gpt2", {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True}),
    ("gpt2", {"num_attention_heads": 2, "activation_function": "quick_gelu"}),
]
EVERY_THIRD = list(range(0, 48, 3))
RULES: list[dict[str, Any]] = [
    {},
    {"repetition_penalty": 1.8},
    {"repetition_penalty": 0.5},
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2, "repetition_penalty": 0.5},
    {"suppress_tokens": list(range(2, 30))},
    {"begin_suppress_tokens": list(range(47))},
    {
        "bad_words_ids": [[1]]
        + [[2, i] for i in range(40)]
        + [[i] for i in range(9, 30)]
    },
    {"sequence_bias": [[[9, 2, 7], 50.0], [[11], 2.0]]},
    {"eos_token_id": EVERY_THIRD},
    {"eos_token_id": EVERY_THIRD, "min_new_tokens": 9, "min_length": 40},
    {"eos_token_id": EVERY_THIRD, "min_length": 19},
    {"max_new_tokens": None, "max_length": 15, "forced_eos_token_id": 4},
    {"max_length": 15},
    {"do_sample": True, "top_k": 1, "temperature": 9.0},
    {"do_sample": True, "min_p": 1.0},
    {"do_sample": False, "temperature": 9.0},
]
FRENCH = [[1, 31], [2, 32], [3, 34]]
ENGLISH = {"language": "en"}
SPEECH: list[Edits] = [
    {GENERATION: {"language": "german", "task": "translate"}},
    {GENERATION: {"language": "<|fr|>"}},
    {GENERATION: {"task": "translate"}},
    {GENERATION: {"forced_decoder_ids": FRENCH}},
    {GENERATION: {"forced_decoder_ids": [[1, None], [2, 32]]}},
    {GENERATION: {"forced_decoder_ids": FRENCH} | ENGLISH},
    {CONFIG: {"forced_decoder_ids": FRENCH}},
    {GENERATION: {"max_new_tokens": 5} | ENGLISH},
    {GENERATION: {"max_length": 5} | ENGLISH},
    {GENERATION: {"repetition_penalty": 2.0, "no_repeat_ngram_size": 2} | ENGLISH},
    {
        GENERATION: ENGLISH,
        PROCESSOR: None,
        "processor_config.json": {
            "feature_extractor": {"feature_size": 20, "chunk_length": 2}
        },
    },
]
CROPPED = {"do_center_crop": True, "crop_size": [24, 24]}
TIMM = {"input_size": [3, 40, 40], "crop_pct": 0.8}
IMAGES: list[tuple[str, Edits]] = [
    ("vit", {CONFIG: {"problem_type": "multi_label_classification"}}),
    ("vit", {CONFIG: {"problem_type": "regression"}}),
    ("vit", {PROCESSOR: {"size": 30, "default_to_square": False} | CROPPED}),
    ("vit", {PROCESSOR: {"size": [30, 40], "do_normalize": None} | CROPPED}),
    (
        "vit",
        {"processor_config.json": {"image_processor": {"size": 24, "resample": 3}}},
    ),
    ("basic", {PROCESSOR: CROPPED}),
    ("timm", {CONFIG: {"pretrained_cfg": TIMM | {"crop_mode": "squash"}}}),
]
MODEL, POOLING = "config_sentence_transformers.json", "Pooling/config.json"
PROMPTED = {"prompts": {"query": "a: "}, "default_prompt_name": "query"}
SENTENCES: list[Edits] = [
    {"tokenizer_config.json": {"truncation_side": "left"}},
    {"sentence_bert_config.json": {"do_lower_case": True}},
    {MODEL: {"truncate_dim": 5} | PROMPTED},
    {MODEL: PROMPTED, "modules.json": None},
    {POOLING: {"pooling_mode": ["max"]}},
    {POOLING: {"pooling_mode_cls_token": False}},
]


def variant(model: str, edits: Edits, run: Callable[[Path], Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(MODELS / model, Path(scratch, "model")))
        for name, keys in edits.items():
            path = folder / name
            old = json.loads(path.read_text()) if path.exists() else {}
            path.unlink(missing_ok=True)
            if keys is not None:
                path.write_text(json.dumps(old | keys))
        want = [round(x, 6) for x in np.array(run(folder)).tolist()]
    return {"model": model, "edits": edits, "want": want}


def main() -> None:
    torch.set_grad_enabled(False)
    llama, dozen = "lm/testdata/llama", {"max_new_tokens": 12}
    old = {"max_length": 20, "repetition_penalty": 1.8}
    variants = {
        "logits": [
            variant(f"lm/testdata/{name}", {CONFIG: keys}, logits)
            for name, keys in NETWORKS
        ],
        "tokens": [variant(llama, {GENERATION: dozen | r}, tokens) for r in RULES]
        + [
            variant(llama, {CONFIG: old, GENERATION: file}, tokens)
            for file in (None, dozen)
        ],
        "speech": [variant("whisper/testdata/multilingual", e, speech) for e in SPEECH],
        "scores": [variant(f"vision/testdata/{n}", e, scores) for n, e in IMAGES],
        "vector": [variant("bert/testdata/tiny", e, vector) for e in SENTENCES],
    }
    lines = [
        f'"{kind}": [\n' + ",\n".join(map(json.dumps, rows)) + "]"
        for kind, rows in variants.items()
    ]
    (HERE / "variants.json").write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
