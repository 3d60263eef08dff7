"""The jobs of a runtime for ONNX files. Nothing here imports PyTorch, which would count towards the runtime's memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import job_inputs
import numpy as np
import turns

Graph = Callable[[dict[str, np.ndarray]], np.ndarray]  # from the inputs by name to the first output
Load = Callable[[Path], Graph]

TEXTS_A_BATCH = 16


def embedder(load: Load, data: Path) -> Callable[[list[str]], list[np.ndarray]]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    encoder = load(data / "minilm.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(job_inputs.MINILM, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest of a batch
    tokenizer.enable_truncation(max_length=256)

    def embed_batch(texts: list[str]) -> np.ndarray:
        encodings = tokenizer.encode_batch(texts)
        ids = np.array([e.ids for e in encodings])
        present = np.array([e.attention_mask for e in encodings])
        states = encoder({"input_ids": ids, "attention_mask": present, "token_type_ids": np.zeros_like(ids)})
        pooled = np.sum(states * present[:, :, np.newaxis], axis=1)
        return pooled / np.linalg.norm(pooled, axis=-1, keepdims=True)

    def embed(texts: list[str]) -> list[np.ndarray]:
        by_length = sorted(texts, key=len)  # so that a batch has little padding
        return [embed_batch(by_length[i : i + TEXTS_A_BATCH]) for i in range(0, len(texts), TEXTS_A_BATCH)]

    return embed


def classify(load: Load, network: str, data: Path) -> turns.Call:
    return partial(load(data / f"{network}.onnx"), {"x": job_inputs.images(network)})


def jobs(load: Load) -> dict[str, job_inputs.Job]:
    classifiers = {network: partial(classify, load, network) for network in job_inputs.IMAGE_BATCHES}
    return job_inputs.embedding_jobs(partial(embedder, load)) | classifiers
