"""Records what transformers' pipeline makes of sounds, for the tests of this package. It is run from the top folder.

With no argument it writes tiny random wav2vec2 models here, and their answers and those of package whisper's.
With a folder and model names it writes speech, made by espeak-ng and sox, and those models' answers to that folder.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[2]))

import numpy as np
import torch
import transformers

from models.internal.oracle.testdata import tiny
from models.whisper.testdata.record_speech import RATE, SENTENCES, speak, warble

WHISPER = HERE.parents[1] / "whisper/testdata/multilingual"
HEADS = [[0, 1], [1, 0], [1, 2]]


def write_ctc(name: str, config: dict[str, Any], letters: dict[str, Any], normalizes: bool) -> None:
    folder = HERE / name
    shape = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 20, "vocab_size": 12}
    shape |= {"num_conv_pos_embedding_groups": 2}
    convolutions = {"conv_dim": [6, 8, 10], "conv_kernel": [24, 9, 4], "conv_stride": [20, 8, 4]}
    model = tiny.randomize(transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**shape, **convolutions, **config)))
    model.lm_head.bias.data = torch.zeros(12)

    def run(lengths: torch.Tensor | None = None) -> tiny.Tensors:
        mask = None if lengths is None else torch.arange(7000) < lengths[:, None]
        return {"logits": model(tiny.wave(0, 2, 7000), attention_mask=mask).logits}

    def newer(gradients: tiny.Tensors) -> tiny.Tensors:
        names = {"weight_g": "parametrizations.weight.original0", "weight_v": "parametrizations.weight.original1"}
        return {key[:-8] + names.get(key[-8:], key[-8:]): g for key, g in gradients.items()}

    tiny.record(folder, model, {"lengths": torch.tensor([7000, 4321])} if name == "large" else {}, run, adapt=newer)
    vocabulary = ["A", letters.get("pad_token", "<pad>"), "|", "B", "'", "CH", "S", "<unk>", ".", "É"]
    (folder / "vocab.json").write_text(json.dumps({letter: i for i, letter in enumerate(vocabulary)}))
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"), **letters).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=normalizes).save_pretrained(folder)


def pipeline(source: str) -> Any:
    return transformers.pipeline("automatic-speech-recognition", source, dtype=torch.float32, device="cpu")


def answer(pipe: Any, sound: np.ndarray, times: bool | str, path: str = "", beams: int = 0) -> dict[str, Any]:
    options: dict[str, Any] = {"return_timestamps": times} if times else {}
    if pipe.type != "ctc":
        options["generate_kwargs"] = {"task": "transcribe"} | ({"num_beams": beams} if beams else {})
    elif len(sound) > 60 * RATE:
        options["chunk_length_s"] = 30
    return {"path": path, "samples": len(sound), "times": str(times), "beams": beams, "transcript": pipe(sound, **options)}


def real(folder: Path, names: list[str], everything: bool) -> dict[str, Any]:
    texts = [SENTENCES[:1], SENTENCES[1:4], SENTENCES, SENTENCES * 2] if everything else [SENTENCES[:1]]
    sounds = {str(folder / f"{i}.wav"): speak(folder / f"{i}.wav", " ".join(text)) for i, text in enumerate(texts)}
    answers = {}
    for name in names:
        pipe = pipeline(name)
        kinds: list[bool | str] = ["word"] if pipe.type == "ctc" else [True, "word"]
        answers[name] = [answer(pipe, sound, times, path) for path, sound in sounds.items() for times in kinds]
    return answers


def small() -> dict[str, Any]:
    write_ctc("base", {"num_conv_pos_embeddings": 6}, {}, True)
    large = {"conv_bias": True, "feat_extract_norm": "layer", "do_stable_layer_norm": True, "mask_time_prob": 0.0}
    large |= {"num_conv_pos_embeddings": 5, "layer_norm_eps": 0.01, "hidden_act": "relu", "feat_extract_activation": "silu"}
    write_ctc("large", large, {"pad_token": "[PAD]", "do_lower_case": True, "clean_up_tokenization_spaces": True}, False)
    base = pipeline(str(HERE / "base"))
    whisper = pipeline(str(WHISPER))
    whisper.model.generation_config.alignment_heads = HEADS

    def run() -> tiny.Tensors:
        return {"logits": whisper.model(tiny.wave(0, 2, 20, 200), decoder_input_ids=torch.tensor([[28, 5, 9], [28, 27, 1]])).logits}

    tiny.record(HERE / "whisper", whisper.model, {}, run, save=None)
    return {
        "base": [answer(base, warble(27_123), False), answer(base, warble(50_000), "word"), answer(base, warble(1_111_111), "word")],
        "large": [answer(pipeline(str(HERE / "large")), warble(150_123), "word")],
        "whisper": [answer(whisper, warble(32_000), times, beams=n) for times in (True, "word") for n in (0, 1, 3)],
    }


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
    answers = real(folder, sys.argv[2:], os.environ.get("TINY_TEST_MODELS") == "all") if len(sys.argv) > 1 else small()
    (folder / "answers.json").write_text(json.dumps(answers, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
