"""Generating and chatting, as bench/tasks/decoders.go does them."""

from pathlib import Path
from typing import Any

import job_inputs
import turns


def greedy(name: str, inputs: list[Any], tokens: int) -> turns.Call:
    import transformers

    transformers.logging.set_verbosity_error()
    pipeline = transformers.pipeline("text-generation", name, dtype="float32")
    return lambda: [pipeline(one, max_new_tokens=tokens, do_sample=False) for one in inputs]


def generate(data: Path) -> turns.Call:
    return greedy("EleutherAI/pythia-70m", job_inputs.sentences(data)[:8], 32)


def chat(data: Path) -> turns.Call:
    chats = [[{"role": "user", "content": text}] for text in job_inputs.sentences(data)[:4]]
    return greedy("HuggingFaceTB/SmolLM2-135M-Instruct", chats, 24)


TASKS = {"generate": generate, "chat": chat}
