"""Writes the folder that bench/compare takes as -data, and skips the files that it has already.

python bench/peers/prepare_jobs.py FOLDER [FILE...]

Besides requirements.txt it needs Go, whose test data has the text, and espeak-ng and sox for the sound.
"""

import argparse
import ctypes
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import job_inputs
from huggingface_hub import hf_hub_download

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def opticks() -> list[str]:
    """Returns the sentences of Newton's Opticks that have an ordinary length, from past its front matter."""
    goroot = subprocess.run(["go", "env", "GOROOT"], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    words = (Path(goroot) / "src/testdata/Isaac.Newton-Opticks.txt").read_text(encoding="utf-8").split()
    pieces = re.split(r"(?<=[.;?]) ", " ".join(words))
    return [piece for piece in pieces if len(piece) in range(21, 700)][100:]


def sentences(out: Path) -> None:
    out.write_text("\n".join(opticks()[:256]), encoding="utf-8")


def token_ids(out: Path) -> None:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(SMOL, "tokenizer.json"))
    ids = tokenizer.encode(" ".join(opticks())).ids[:2000]
    out.write_text("".join(f"{i}\n" for i in ids))


def speech(out: Path) -> None:
    spoken = out.with_name("spoken.wav")
    subprocess.run(["espeak-ng", "-w", spoken, "-s", "150", " ".join(opticks())[:330]], check=True)
    subprocess.run(["sox", "-R", spoken, "--rate", "16000", out, "trim", "0", "28"], check=True)  # -R seeds the dither


def minilm(out: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), out)


def export(network: str, out: Path) -> None:
    import torch
    import torch_jobs

    example = torch.from_numpy(job_inputs.images(network))
    torch.onnx.export(torch_jobs.pretrained(network), (example,), out, input_names=["x"], verbose=False)


def whisper(out: Path) -> None:
    import ctranslate2

    ctranslate2.converters.TransformersConverter(job_inputs.WHISPER, copy_files=["tokenizer.json"]).convert(str(out))


def to_gguf(model: str | Path, matrices: str, out: Path) -> None:
    subprocess.run([sys.executable, Path(__file__).with_name("to_gguf.py"), "-type", matrices, model, out], check=True)


def quantise(model: str | Path, kind: str, out: Path) -> None:
    """Has llama.cpp quantise a model, so that each matrix has the type that it has in published files."""
    import llama_cpp

    halves = out.with_name("f16.gguf")
    to_gguf(model, "F16", halves)
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(halves), bytes(out), ctypes.byref(params)) != 0:
        sys.exit(f"llama.cpp failed to quantise {model} to {kind}")


def wide(out: Path) -> None:
    """Six layers of random weights, as wide as those of a model of a billion. K-quants need rows in multiples of 256."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(
        SMOL,
        num_hidden_layers=6,
        hidden_size=2048,
        intermediate_size=8192,
        head_dim=64,
        num_attention_heads=32,
        num_key_value_heads=8,
        initializer_range=0.02,
    )
    config.rope_theta = 100_000  # where to_gguf.py looks for it
    model = out.with_name("model")
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(model)
    shutil.copyfile(hf_hub_download(SMOL, "tokenizer.json"), model / "tokenizer.json")
    quantise(model, "Q4_K_M", out)


WRITERS: dict[str, Callable[[Path], None]] = {
    "sentences.txt": sentences,
    "speech.wav": speech,
    "minilm.onnx": minilm,
    "vit.onnx": partial(export, "vit"),
    "resnet50.onnx": partial(export, "resnet50"),
    "whisper": whisper,
    "smol-q8.gguf": partial(to_gguf, SMOL, "Q8_0"),
    "wide-q4k.gguf": wide,
    "fidelity-ids.txt": token_ids,
    **{f"fidelity-{kind}.gguf": partial(quantise, SMOL, kind) for kind in ("Q8_0", "Q4_0", "Q4_K_M")},
}


def write(folder: Path, name: str) -> None:
    """Gives a file its place only once it is whole, so that a run that was cut short leaves nothing to be skipped."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        WRITERS[name](Path(scratch, name))
        for file in [*Path(scratch).glob(f"{name}.data"), Path(scratch, name)]:  # an export's weights lie beside it
            file.replace(folder / file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="*", metavar="FILE", help=f"by default all of {', '.join(WRITERS)}")
    args = parser.parse_args()
    if unknown := [name for name in args.files if name not in WRITERS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(WRITERS)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.files or WRITERS:
        if not (args.folder / name).exists():
            print("writing", name, flush=True)
            write(args.folder, name)


if __name__ == "__main__":
    main()
