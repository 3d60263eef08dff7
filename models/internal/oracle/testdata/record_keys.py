"""Records the keys that the libraries read from each kind of file, as their classes and their source show."""

import ast
import dataclasses
import inspect
import json
import re
from pathlib import Path
from typing import Any

import transformers as hf
from sentence_transformers.base.modules.dense import Dense
from sentence_transformers.base.modules.normalize import Normalize
from sentence_transformers.base.modules.transformer import Transformer
from sentence_transformers.sentence_transformer.modules import pooling
from timm.models import PretrainedCfg

FAMILIES = ["gpt2", "llama", "mistral", "qwen2", "bert", "vit", "resnet", "whisper"]
FAMILIES += ["t5", "mt5", "bart", "marian"]
FAMILIES += ["qwen3", "qwen3_moe", "mixtral", "phi3", "gpt_neox"]
FAMILIES += ["gemma2", "gemma3", "gemma3_text"]
FAMILIES += ["roberta", "xlm-roberta", "camembert", "distilbert", "mpnet"]
FAMILIES += ["deberta-v2", "modernbert"]
FAMILIES += ["convnext", "convnextv2", "efficientnet", "mobilenet_v2", "dinov2", "dinov2_with_registers", "detr"]
FAMILIES += ["clip", "clip_text_model", "clip_vision_model", "siglip", "siglip_vision_model"]
FAMILIES += ["wav2vec2"]
# What the code that all architectures share looks for, although no class declares it.
UNDECLARED = {
    "is_causal",
    "quantization_config",
    "per_layer_config",
    "transformers_weights",
    "configuration_files",
}


def read_from(name: str, module: Any) -> set[str]:
    """Returns the public attributes that a module's source takes from a variable."""
    variable = rf"(?:\w+\.)*{name}"
    pattern = rf"{variable}\.([a-z]\w*)$|(?:get|has)attr\({variable}, '([a-z]\w*)'"
    tree = ast.parse(inspect.getsource(module))
    uses = [n for n in ast.walk(tree) if isinstance(n, (ast.Attribute, ast.Call))]
    methods = {n.func for n in uses if isinstance(n, ast.Call)}
    found = [re.match(pattern, ast.unparse(n)) for n in uses if n not in methods]
    return {m[1] or m[2] for m in found if m}


def fields(cls: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(cls)}


def parameters(cls: Any) -> set[str]:
    return set(inspect.signature(cls.__init__).parameters) - {"self", "kwargs"}


def config(family: str) -> set[str]:
    cls = hf.CONFIG_MAPPING[family]
    source = inspect.getmodule(hf.MODEL_MAPPING[cls])
    return (
        fields(cls) | set(cls.attribute_map) | read_from("config", source) | UNDECLARED
    )


def main() -> None:
    generation = set(vars(hf.GenerationConfig())) - {"_original_object_hash"}
    speech = inspect.getmodule(hf.WhisperForConditionalGeneration.generate)
    keys = {family: config(family) for family in FAMILIES} | {
        "generation": generation,
        "whisper generation": generation | read_from("generation_config", speech),
        "whisper extractor": parameters(hf.WhisperFeatureExtractor),
        "image processor": {
            key
            for kind in ["ConvNext", "ViT", "CLIP", "Bit", "Siglip", "MobileNetV2", "EfficientNet", "Detr"]
            for key in getattr(hf, kind + "ImageProcessor").valid_kwargs.__annotations__
        },
        "wav2vec2 extractor": parameters(hf.Wav2Vec2FeatureExtractor),
        "wav2vec2 tokenizer": parameters(hf.Wav2Vec2CTCTokenizer),
        "timm": fields(PretrainedCfg),
        "Transformer": parameters(Transformer) - {"model_name_or_path"},
        "Pooling": {*pooling.Pooling.config_keys, *pooling._LEGACY_POOLING_MODE_KWARGS},
        "Dense": set(Dense.config_keys),
        "Normalize": set(Normalize.config_keys),
    }
    lists = {kind: " ".join(sorted(names)) for kind, names in keys.items()}
    Path(__file__).with_name("keys.json").write_text(json.dumps(lists, indent=1) + "\n")


if __name__ == "__main__":
    main()
