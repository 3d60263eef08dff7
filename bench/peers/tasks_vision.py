"""The tasks on images of bench/tasks, in transformers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

Task = Callable[[Path], Callable[[], Any]]


def prepare(folder: Path) -> None:
    """Writes 16 parts of scikit-learn's two photographs, each of another size."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    (folder / "photos").mkdir(exist_ok=True)
    whole = load_sample_images().images
    for i in range(16):
        part = whole[i % 2][: 427 - 37 * i % 150, : 640 - 97 * i % 330]
        Image.fromarray(part).save(folder / f"photos/{i:02}.jpg", quality=90)


def photos(folder: Path, count: int) -> list[str]:
    return [str(path) for path in sorted(folder.glob("photos/*.jpg"))[:count]]


def pipeline(task: str, name: str, count: int, **options: Any) -> Task:
    def load(folder: Path) -> Callable[[], Any]:
        import transformers

        make: Any = transformers.pipeline
        run, paths = make(task, name, device="cpu"), photos(folder, count)
        return lambda: run(paths, **options)

    return load


def among(folder: Path) -> Callable[[], Any]:
    """Calls the model itself, since the pipeline embeds the classes again for each image."""
    import transformers
    from transformers.image_utils import load_image

    name, paths = "google/siglip-base-patch16-224", photos(folder, 4)
    auto: Any = transformers.AutoProcessor
    processor, model = auto.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    texts = [f"This is a photo of {label}." for label in ["a temple", "a flower", "a cat"]]

    @torch.inference_mode()
    def call() -> Any:
        inputs = processor(text=texts, images=[load_image(path) for path in paths], padding="max_length", return_tensors="pt")
        return model(**inputs).logits_per_image.sigmoid().tolist()

    return call


TASKS: dict[str, Task] = {
    "classify-mobilenet": pipeline("image-classification", "timm/mobilenetv3_small_100.lamb_in1k", 16, batch_size=8),
    "classify-efficientnet": pipeline("image-classification", "timm/efficientnet_b0.ra_in1k", 16, batch_size=8),
    "classify-convnext": pipeline("image-classification", "timm/convnext_atto.d2_in1k", 16, batch_size=8),
    "embed-images": pipeline("image-feature-extraction", "facebook/dinov2-small", 8, batch_size=8, pool=True),
    "classify-among": among,
    "detect": pipeline("object-detection", "facebook/detr-resnet-50", 4),
}
