"""Writes tiny random models of each architecture, with their outputs and gradients.

Run it from the top folder, as `python -m models.vision.testdata.record_networks`, and then record_tasks.
"""

import json
import string
import zlib
from pathlib import Path
from typing import Any
from unittest import mock

import timm
import torch
import transformers as hf
from safetensors.torch import save_file
from timm.models import efficientnet, mobilenetv3

from models.internal.oracle.testdata import tiny

HERE = Path(__file__).parent
LABELS: dict[str, Any] = {"id2label": dict(enumerate("abc"))}
TOWER: dict[str, Any] = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
SQUARE = tiny.wave(0, 2, 3, 16, 16)
OBLONG = tiny.wave(0, 2, 3, 37, 42)  # whose sides are odd at some strides and even at others


def summary(states: Any) -> tiny.Tensors:
    return {f"state{i}": state.flatten(2).mean(2) for i, state in enumerate(states)}


def transformers_model(name: str, model: Any, processor: Any, x: torch.Tensor, first: int = 0) -> None:
    """first is the number of the library's first hidden state among ours."""

    def run() -> tiny.Tensors:
        y = model(x, output_hidden_states=True)
        states = summary([x] * first + list(y.hidden_states))
        states = dict(list(states.items())[first:])
        return states | ({"logits": y.logits} if "logits" in y else {"vectors": y.pooler_output})

    if processor is None:  # the folder is that of record_logits.py
        tiny.record(HERE / name, model, {}, run, save=None)
    else:
        tiny.record(HERE / name, tiny.randomize(model), {}, run)
        processor.save_pretrained(HERE / name)


def timm_model(name: str, architecture: str, args: dict[str, Any], model: Any, stages: Any) -> None:
    states: list[torch.Tensor] = []
    for layer in stages:
        layer.register_forward_hook(lambda _layer, _x, y: states.append(y))

    def run() -> tiny.Tensors:
        logits = model(OBLONG)
        answers = {"logits": logits} | summary(states)
        states.clear()
        return answers

    for t in tiny.randomize(model).state_dict().values():  # eight bits keep the file small
        t.copy_(t.to(torch.float8_e4m3fn))
    tiny.record(HERE / name, model, {}, run, save=None)
    (HERE / name).mkdir(exist_ok=True)
    card = {"architecture": architecture, "num_classes": 3, "model_args": args, "pretrained_cfg": {"input_size": [3, 40, 40]}}
    (HERE / name / "config.json").write_text(json.dumps(card) + "\n")
    weights = {name: t.to(torch.float8_e4m3fn) for name, t in model.state_dict().items() if t.is_floating_point()}
    save_file(weights, HERE / name / "model.safetensors")


def convolutional() -> None:
    sizes: dict[str, Any] = {"num_stages": 2, "hidden_sizes": [6, 8], "depths": [1, 2], "drop_path_rate": 0.2}
    processor = hf.ConvNextImageProcessor(size={"shortest_edge": 24})
    transformers_model("convnext", hf.ConvNextForImageClassification(hf.ConvNextConfig(**sizes, **LABELS)), processor, OBLONG)
    transformers_model("convnextv2", hf.ConvNextV2Model(hf.ConvNextV2Config(**sizes, patch_size=3)), processor, OBLONG)

    stages: dict[str, Any] = {"in_channels": [32, 40, 60], "out_channels": [40, 60, 60], "kernel_sizes": [3, 5, 3], "strides": [1, 2, 2]}
    stages |= {"num_block_repeats": [1, 2, 1], "expand_ratios": [1, 2, 3], "depthwise_padding": [3]}
    config = hf.EfficientNetConfig(width_coefficient=0.1, depth_coefficient=0.9, depth_divisor=2, hidden_dim=128, **stages, **LABELS)
    nearest = hf.EfficientNetImageProcessor(size={"height": 29, "width": 26}, resample=0, image_std=[0.7, 0.8, 0.9], rescale_offset=True)
    transformers_model("efficientnet", hf.EfficientNetForImageClassification(config), nearest, OBLONG)
    narrow: dict[str, Any] = {"depth_multiplier": 0.02, "depth_divisible_by": 1, "min_depth": 3, "expand_ratio": 1.5, "finegrained_output": False}
    mobile = hf.MobileNetV2ImageProcessor(size={"shortest_edge": 40}, crop_size={"height": 33, "width": 33})
    transformers_model("mobilenet_v2", hf.MobileNetV2ForImageClassification(hf.MobileNetV2Config(**narrow, **LABELS)), mobile, OBLONG, first=1)

    args: dict[str, Any] = {"dims": [4, 4, 6, 8], "depths": [1, 1, 1, 1], "ls_init_value": 0.5}
    model: Any = timm.create_model("convnextv2_atto", num_classes=3, **args)
    timm_model("timm_convnext", "convnextv2_atto", args, model, [model.stem, *model.stages])
    args = {"channel_multiplier": 0.04, "depth_multiplier": 0.06}
    model = timm.create_model("efficientnetv2_s", num_classes=3, **args)
    timm_model("timm_efficientnet", "efficientnetv2_s", args, model, [model.bn1, *model.blocks])
    create = mobilenetv3._create_mnv3  # which has no argument for a narrow head
    with mock.patch.object(mobilenetv3, "_create_mnv3", lambda *a, **k: create(*a, **k | {"num_features": 16})):
        model = mobilenetv3._gen_mobilenet_v3("tf_mobilenetv3_small_100", 0.05, num_classes=3, bn_eps=1e-3, pad_type="same")
    timm_model("timm_mobilenet", "tf_mobilenetv3_small_100", {"channel_multiplier": 0.05}, model, [model.bn1, *model.blocks])


def transformers() -> None:
    for name, x in {"vit": tiny.wave(0, 2, 3, 24, 24), "bottleneck": OBLONG}.items():
        transformers_model(name, hf.AutoModelForImageClassification.from_pretrained(HERE / name), None, x)
    vit = hf.ViTModel(hf.ViTConfig(**TOWER, intermediate_size=12, image_size=16, patch_size=8))
    transformers_model("vit_pooler", vit, hf.ViTImageProcessor(size={"height": 16, "width": 16}), SQUARE)
    processor = hf.BitImageProcessor(size={"shortest_edge": 30}, crop_size={"height": 27, "width": 27})
    plain = hf.Dinov2Config(**TOWER, image_size=35, patch_size=7, mlp_ratio=2, drop_path_rate=0.1)
    transformers_model("dinov2", hf.Dinov2Model(plain), processor, OBLONG)
    registers = hf.Dinov2WithRegistersConfig(**TOWER, **LABELS, image_size=63, patch_size=7, use_swiglu_ffn=True, num_register_tokens=2)
    transformers_model("dinov2_registers", hf.Dinov2WithRegistersForImageClassification(registers), processor, OBLONG)


def two_towers() -> None:
    vision = TOWER | {"intermediate_size": 12, "image_size": 16, "patch_size": 5}
    letters = string.ascii_lowercase + "."
    tokens = [*letters, *(letter + "</w>" for letter in letters), "th", "is</w>", "<|startoftext|>", "<|endoftext|>", "extra"]
    clip_tokenizer = hf.CLIPTokenizer(vocab={token: i for i, token in enumerate(tokens)}, merges=[("t", "h"), ("i", "s</w>")])
    text = TOWER | {"intermediate_size": 10, "vocab_size": len(tokens), "max_position_embeddings": 40, "bos_token_id": 56, "eos_token_id": 57}
    clip = hf.CLIPModel(hf.CLIPConfig(vision_config=vision, text_config=text, projection_dim=6))
    siglip_tokenizer = hf.SiglipTokenizer(str(HERE / "../../tokenizer/testdata/older/unigram.model"))
    text |= {"vocab_size": len(siglip_tokenizer), "max_position_embeddings": 64}
    siglip = hf.SiglipModel(hf.SiglipConfig(vision_config=vision, text_config=text))
    ids = torch.tensor([[56, 3, 58, 57, 57], [56, 9, 4, 30, 57], [56, 57, 0, 0, 0]])
    for name, model, tokenizer, processor in [
        ("clip", clip, clip_tokenizer, hf.CLIPImageProcessor(size={"shortest_edge": 17}, crop_size={"height": 16, "width": 16})),
        ("siglip", siglip, siglip_tokenizer, hf.SiglipImageProcessor(size={"height": 16, "width": 16})),
    ]:

        def run(ids: torch.Tensor, model: Any = model) -> tiny.Tensors:
            states = model.vision_model(SQUARE, output_hidden_states=True).hidden_states
            return {"logits": model(ids, SQUARE).logits_per_image} | summary(states)

        tiny.record(HERE / name, tiny.randomize(model), {"ids": ids}, run)
        tokenizer.save_pretrained(HERE / name)
        processor.save_pretrained(HERE / name)


def detector() -> None:
    backbone = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 4, 6, 8], depths=[1, 1, 1, 1], layer_type="basic", out_features=["stage4"])
    sizes: dict[str, Any] = {"d_model": 8, "num_queries": 5, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 10, "decoder_ffn_dim": 12}
    config = hf.DetrConfig(backbone_config=backbone, encoder_attention_heads=2, decoder_attention_heads=4, **sizes, **LABELS)
    model: Any = tiny.randomize(hf.DetrForObjectDetection(config), deviation=0.4).requires_grad_()
    for norm in model.modules():  # whose weights are buffers
        if hasattr(norm, "running_var"):
            norm.weight.copy_(norm.running_var / 2)
            norm.bias.copy_(norm.running_mean.flip(0))

    def run() -> tiny.Tensors:
        mask = torch.ones(2, 70, 100)
        mask[1, 40:], mask[1, :, 60:] = 0, 0
        y = model(tiny.wave(0, 2, 3, 70, 100), pixel_mask=mask)
        return {"logits": y.logits, "boxes": y.pred_boxes}

    tiny.record(HERE / "detr", model, {}, run)
    hf.DetrImageProcessor(size={"shortest_edge": 80, "longest_edge": 135}).save_pretrained(HERE / "detr")


def standard_sizes() -> None:
    """Records a checksum of the names and shapes of each of timm's networks of inverted residuals."""
    patterns = ["efficientnet_b?", "efficientnet_lite?", "efficientnetv2_[sm]", "efficientnetv2_b?", "mobilenetv2_???", "mobilenetv3_[sl]????_???"]
    sums = {}
    for name in timm.list_models(patterns + ["tf_" + pattern for pattern in patterns]):
        with torch.device("meta"), mock.patch.object(efficientnet, "efficientnet_init_weights"):
            shapes = {key: " ".join(map(str, t.shape)) for key, t in timm.create_model(name).state_dict().items()}
        sums[name] = zlib.crc32("".join(f"{key}[{shapes[key]}]" for key in sorted(shapes)).encode())
    (HERE / "standard.json").write_text(json.dumps(sums) + "\n")


if __name__ == "__main__":
    convolutional()
    transformers()
    two_towers()
    detector()
    standard_sizes()
