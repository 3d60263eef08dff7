"""Speech to text, with the pipeline's defaults, for eight recordings of different lengths."""

import subprocess
import wave
from functools import partial
from pathlib import Path

import numpy as np
import prepare_jobs
import turns


def prepare(folder: Path) -> None:
    for i, sentence in enumerate([s for s in prepare_jobs.opticks() if len(s) < 200][:8]):
        spoken = subprocess.run(["espeak-ng", "-s", "150", "--stdout", sentence], check=True, capture_output=True).stdout
        subprocess.run(["sox", "-R", "-t", "wav", "-", "--rate", "16000", folder / f"utterance-{i}.wav"], input=spoken, check=True)


def sound(path: Path) -> np.ndarray:
    with wave.open(str(path)) as f:
        return np.frombuffer(f.readframes(f.getnframes()), "<i2").astype(np.float32) / 32768


def transcribe(name: str, data: Path) -> turns.Call:
    import transformers

    pipe = transformers.pipeline("automatic-speech-recognition", name, device="cpu")
    paths = sorted(data.glob("utterance-*.wav"))
    return lambda: [pipe(sound(path)) for path in paths]


TASKS = {
    "transcribe-ctc": partial(transcribe, "facebook/wav2vec2-base-960h"),
    "transcribe-whisper": partial(transcribe, "openai/whisper-tiny"),
}
