"""Translation and diffusion, as bench/tasks/seq2seq.go does them."""

from functools import partial
from pathlib import Path
from typing import Any

import job_inputs
import turns


def translate(beams: int, data: Path) -> turns.Call:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    name = "google-t5/t5-small"
    model: Any = AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer, sentences = AutoTokenizer.from_pretrained(name), job_inputs.sentences(data)[:8]

    def one(text: str) -> object:
        inputs = tokenizer("translate English to German: " + text, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=64, num_beams=beams)
        return tokenizer.decode(ids[0], skip_special_tokens=True)

    return lambda: list(map(one, sentences))


def diffuse(_: Path) -> turns.Call:
    from diffusers import DDPMPipeline

    pipeline = DDPMPipeline.from_pretrained("google/ddpm-cifar10-32")
    pipeline.set_progress_bar_config(disable=True)
    return lambda: [pipeline(batch_size=count, num_inference_steps=5, output_type="pt") for count in (1, 4)]


TASKS = {"translate": partial(translate, 1), "translate-beams": partial(translate, 4), "diffuse": diffuse}
