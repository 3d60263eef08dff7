"""The tasks of bench/tasks/encoders.go. Texts go in batches of like length, which is the libraries' fastest way on a CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

QUESTION = "What is this about?"
BATCH = 8
Call = Callable[[], Any]


def texts(folder: Path, count: int) -> list[str]:
    return (Path(folder) / "sentences.txt").read_text().strip().split("\n")[:count]


def pipeline(task: str, name: str, **options: Any) -> Any:
    import transformers

    return transformers.pipeline(task, name, device="cpu", **options)


def embed(folder: Path) -> Call:
    from sentence_transformers import SentenceTransformer

    model, sentences = (
        SentenceTransformer("sentence-transformers/all-mpnet-base-v2", device="cpu"),
        texts(folder, 32),
    )
    return lambda: model.encode(sentences, batch_size=BATCH)


def rerank(folder: Path) -> Call:
    from sentence_transformers import CrossEncoder

    model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
    pairs = [(QUESTION, text) for text in texts(folder, 128)]
    return lambda: model.predict(pairs, batch_size=BATCH)


def label(folder: Path) -> Call:
    classify = pipeline(
        "text-classification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        top_k=None,
    )
    sentences = sorted(texts(folder, 64), key=len)
    return lambda: classify(sentences, batch_size=BATCH)


def entities(folder: Path) -> Call:
    find = pipeline(
        "token-classification", "dslim/bert-base-NER", aggregation_strategy="simple"
    )
    sentences = sorted(texts(folder, 32), key=len)
    return lambda: find(sentences, batch_size=BATCH)


def zero_shot(folder: Path) -> Call:
    choose = pipeline("zero-shot-classification", "cross-encoder/nli-deberta-v3-xsmall")
    sentences = sorted(texts(folder, 16), key=len)
    return lambda: choose(sentences, ["travel", "science", "law"], batch_size=BATCH)


def answer(folder: Path) -> Call:
    """transformers 5 has no pipeline for questions, so this reads the windows and takes the best span of each."""
    import transformers

    name, sentences = (
        "distilbert/distilbert-base-cased-distilled-squad",
        texts(folder, 64),
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)

    @torch.inference_mode()
    def spans(passage: str) -> list[Any]:
        windows = tokenizer(
            QUESTION,
            passage,
            truncation="only_second",
            max_length=384,
            stride=128,
            return_overflowing_tokens=True,
        )
        outputs = [model(torch.tensor([ids])) for ids in windows.input_ids]
        return [
            (o.start_logits.softmax(1).T @ o.end_logits.softmax(1))
            .triu()
            .tril(14)
            .argmax()
            for o in outputs
        ]

    return lambda: [
        spans(" ".join(sentences[i : i + 8])) for i in range(0, len(sentences), 8)
    ]


def fill(folder: Path) -> Call:
    guess, sentences = (
        pipeline("fill-mask", "answerdotai/ModernBERT-base"),
        texts(folder, 16),
    )
    return lambda: [guess(sentence + " [MASK].") for sentence in sentences]


TASKS = {
    "embed": embed,
    "rerank": rerank,
    "label": label,
    "entities": entities,
    "zero-shot": zero_shot,
    "answer": answer,
    "fill": fill,
}
