"""Records what transformers' pipelines make of two images, for the tests of this package.

With no argument it writes tasks.json here, for the tiny models.
With a folder and model names it writes the answers of those models to that folder.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers as hf

HERE = Path(__file__).parent
IMAGES = [str(HERE / "wide.png"), str(HERE / "narrow.png")]
CLASSES = ["waves", "a Cat", "the red noise"]
TINY = "convnext convnextv2 efficientnet mobilenet_v2 timm_convnext vit_pooler dinov2 dinov2_registers clip siglip detr"


def pipeline(task: str, source: str) -> Any:
    make: Any = hf.pipeline
    return make(task, source, dtype=torch.float32)


def answer(source: str) -> dict[str, Any]:
    config = hf.AutoConfig.from_pretrained(source)
    if config.model_type == "detr":
        return {"objects": pipeline("object-detection", source)(IMAGES, threshold=0.0)}
    if config.model_type == "timm_wrapper" or config.architectures[0].endswith("Classification"):
        return {"classes": pipeline("image-classification", source)(IMAGES)}
    if config.model_type not in ("clip", "siglip"):
        return {"images": [rows[0] for rows in pipeline("image-feature-extraction", source)(IMAGES, pool=True)]}
    p = pipeline("zero-shot-image-classification", source)
    padding = {"padding": "max_length", "max_length": 64} if config.model_type == "siglip" else {"padding": True}
    return {
        "among": p(IMAGES, candidate_labels=CLASSES),
        "images": p.model.get_image_features(**p.image_processor(IMAGES, return_tensors="pt")).pooler_output.tolist(),
        "texts": p.model.get_text_features(**p.tokenizer(CLASSES, return_tensors="pt", **padding)).pooler_output.tolist(),
    }


def main() -> None:
    torch.set_grad_enabled(False)
    if len(sys.argv) > 1:
        file, sources = Path(sys.argv[1], "answers.json"), {name: name for name in sys.argv[2:]}
    else:
        file, sources = HERE / "tasks.json", {name: str(HERE / name) for name in TINY.split()}
    file.write_text(json.dumps({name: answer(source) for name, source in sources.items()}) + "\n")


if __name__ == "__main__":
    main()
