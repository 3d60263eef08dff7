"""Writes llama.cpp's logits after each token of a text, as rows of little-endian float32, for bench/compare."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
import turns


def dequantise(source: Path, out: Path) -> None:
    """Writes a GGUF file again, with the float32 values that its weights stand for."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(out, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):  # the header, and what describes the old file
            writer.add_key_value(key, field.contents(), field.types[0], sub_type=field.types[-1])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def logits(file: Path, ids: list[int], **settings: Any) -> np.ndarray:
    threads = turns.threads()
    model = llama_cpp.Llama(
        str(file), n_ctx=len(ids), logits_all=True, n_threads=threads, n_threads_batch=threads, verbose=False, **settings
    )
    model.eval(ids)
    return model.scores[: len(ids)]


def float32_logits(file: Path, ids: list[int]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        floats = Path(scratch, "f32.gguf")
        dequantise(file, floats)
        # By default the keys and values are cached in float16.
        return logits(floats, ids, type_k=llama_cpp.GGML_TYPE_F32, type_v=llama_cpp.GGML_TYPE_F32, flash_attn=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--float32", action="store_true", help="dequantise the weights, and round nothing to less")
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("ids", type=Path, help="a file with a token's id on each line")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    compute = float32_logits if args.float32 else logits
    compute(args.model, [int(i) for i in args.ids.read_text().split()]).astype("<f4", copy=False).tofile(args.output)


if __name__ == "__main__":
    main()
