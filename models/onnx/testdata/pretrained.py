"""Records ONNX Runtime's answers for a text encoder and a Piper voice. Usage: pretrained.py FOLDER ENCODER VOICE"""

import sys
from pathlib import Path

import numpy as np
from cases import Values, answers, save_runs
from huggingface_hub import hf_hub_download

random = np.random.default_rng(0)


def tokens(batch: int, length: int) -> Values:
    mask = np.ones((batch, length), np.int64)
    mask[1:, length // 2 :] = 0
    return {"input_ids": random.integers(1000, 20000, mask.shape), "attention_mask": mask, "token_type_ids": 0 * mask}


def phonemes(length: int) -> Values:
    """The first and the last scale are those of the noise."""
    return {"input": random.integers(1, 100, (1, length)), "input_lengths": np.array([length]), "scales": np.array([0, 1, 0], np.float32)}


for i, inputs in enumerate(([tokens(1, 9), tokens(3, 17), tokens(2, 40), tokens(4, 23)], [phonemes(11), phonemes(30)])):
    owner, repository, file = sys.argv[2 + i].split("/", 2)
    save_runs(Path(sys.argv[1], str(i)), answers(Path(hf_hub_download(f"{owner}/{repository}", file)), inputs), 1e-4)
