"""What the peers' jobs have in common: their models, their inputs and their command line."""

import os
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import turns

Job = Callable[[Path], turns.Call]  # it is given the folder that prepare_jobs.py wrote

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WHISPER = "openai/whisper-tiny"
IMAGE_BATCHES = {"vit": 1, "resnet50": 8}
QUERIES = 64


def sentences(data: Path) -> list[str]:
    return (data / "sentences.txt").read_text(encoding="utf-8").splitlines()


def images(network: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((IMAGE_BATCHES[network], 3, 224, 224), dtype=np.float32)


def sound(data: Path) -> np.ndarray:
    with wave.open(str(data / "speech.wav")) as recording:
        pcm = np.frombuffer(recording.readframes(recording.getnframes()), dtype="<i2")
    return pcm / np.float32(2**15)


def embedding_jobs(load: Callable[[Path], Callable[[list[str]], object]]) -> dict[str, Job]:
    """Returns the two jobs of a peer that can load a function from texts to their embeddings."""

    def queries(data: Path) -> turns.Call:
        embed, singles = load(data), [[text] for text in sentences(data)[:QUERIES]]
        return lambda: list(map(embed, singles))

    return {"queries": queries, "corpus": lambda data: partial(load(data), sentences(data))}


def run(description: str | None, title: str, jobs: dict[str, Job]) -> None:
    flags = turns.parser(description)
    flags.add_argument("--data", type=Path, required=True, help="the folder that prepare_jobs.py wrote")
    args = flags.parse_args()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"  # they would land among the rows of the table
    turns.run(args, title, {name: partial(job, args.data) for name, job in jobs.items()})
