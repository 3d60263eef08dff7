"""The speech job of bench/jobs in CTranslate2, through faster-whisper."""

from importlib.metadata import version
from pathlib import Path

import faster_whisper
import job_inputs
import turns


def speech(data: Path) -> turns.Call:
    model = faster_whisper.WhisperModel(str(data / "whisper"), "cpu", compute_type="float32", cpu_threads=turns.threads())
    sound = job_inputs.sound(data)

    def transcribe() -> str:
        segments, _ = model.transcribe(sound, language="en", without_timestamps=True, beam_size=1, temperature=0)
        return "".join(segment.text for segment in segments)  # they are decoded only as they are read

    return transcribe


if __name__ == "__main__":
    job_inputs.run(__doc__, f"CTranslate2 {version('ctranslate2')}", {"speech": speech})
