"""The GGUF jobs of bench/jobs in llama.cpp, through llama-cpp-python."""

from functools import partial
from pathlib import Path

import job_inputs
import llama_cpp
import numpy as np
import turns

FIRST_ID = 100


def generate(data: Path, file: str, prompt: int, tokens: int) -> turns.Call:
    threads = turns.threads()
    model = llama_cpp.Llama(str(data / file), n_ctx=1024, n_threads=threads, n_threads_batch=threads, verbose=False)

    def likeliest_after(ids: list[int]) -> int:
        model.eval(ids)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)  # the package's own sampling would add its time
        return int(np.argmax(np.ctypeslib.as_array(logits, shape=(model.n_vocab(),))))

    def call() -> int:
        model.reset()
        token = likeliest_after([FIRST_ID + i for i in range(prompt)])
        for _ in range(tokens - 1):
            token = likeliest_after([token])
        return token

    return call


JOBS: dict[str, job_inputs.Job] = {
    "prompt-q8": partial(generate, file="smol-q8.gguf", prompt=512, tokens=1),
    "decode-q8": partial(generate, file="smol-q8.gguf", prompt=1, tokens=64),
    "prompt-q4k": partial(generate, file="wide-q4k.gguf", prompt=256, tokens=1),
    "decode-q4k": partial(generate, file="wide-q4k.gguf", prompt=1, tokens=32),
}

if __name__ == "__main__":
    job_inputs.run(__doc__, f"llama.cpp (llama-cpp-python {llama_cpp.__version__})", JOBS)
