"""The jobs of bench/jobs in eager PyTorch. Each imports only its own libraries, which count towards its memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import job_inputs
import torch
import torch_training_jobs
import turns


def embedder(_: Path) -> Callable[[list[str]], object]:
    import sentence_transformers

    return sentence_transformers.SentenceTransformer(job_inputs.MINILM, device="cpu").encode


def pretrained(network: str) -> torch.nn.Module:
    if network == "vit":
        import transformers

        return transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224").eval()
    import timm

    return timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()


def classify(network: str, _: Path) -> turns.Call:
    model = torch_training_jobs.channels_last(pretrained(network))
    images = torch_training_jobs.channels_last(torch.from_numpy(job_inputs.images(network)))

    @torch.inference_mode()
    def call() -> object:
        return model(images)

    return call


def speech(data: Path) -> turns.Call:
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(job_inputs.WHISPER)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(job_inputs.WHISPER)
    sound = job_inputs.sound(data)

    def transcribe() -> object:
        spectrogram = processor(sound, sampling_rate=16_000, return_tensors="pt").input_features
        return model.generate(spectrogram, language="en")

    return transcribe


if __name__ == "__main__":
    torch.set_num_threads(turns.threads())
    classifiers = {network: partial(classify, network) for network in job_inputs.IMAGE_BATCHES}
    jobs = job_inputs.embedding_jobs(embedder) | classifiers | {"speech": speech} | torch_training_jobs.JOBS
    job_inputs.run(__doc__, f"PyTorch {torch.__version__.partition('+')[0]}", jobs)
