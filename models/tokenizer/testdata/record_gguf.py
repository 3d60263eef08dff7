"""Records what llama.cpp makes of GGUF vocabularies that are laid out as its converter does for each family.

The vocabularies are the small ones here. COUNT in the environment sets the number of texts.
"""

import json
import os
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
from record_tokenizer import texts, write
from transformers.convert_slow_tokenizer import import_protobuf

HERE = Path(__file__).parent
CONTROL, USER = 3, 4


def with_added(keys: dict[str, Any], added: dict[str, int]) -> dict[str, Any]:
    kinds = dict(zip(keys["tokens"], keys["token_type"], strict=True)) | added
    more = {"scores": keys["scores"] + [-1000.0] * (len(kinds) - len(keys["scores"]))} if "scores" in keys else {}
    return keys | more | {"tokens": list(kinds), "token_type": list(kinds.values())}


def byte_level(pre: str, added: dict[str, int]) -> dict[str, Any]:
    model = json.loads((HERE / "llama3/tokenizer.json").read_text())["model"]
    tokens, end = sorted(model["vocab"], key=model["vocab"].get), len(model["vocab"])
    keys: dict[str, Any] = {"model": "gpt2", "pre": pre, "tokens": tokens, "token_type": [CONTROL] * 2 + [1] * (end - 2)}
    keys |= {"merges": [" ".join(pair) for pair in model["merges"]], "bos_token_id": end, "eos_token_id": end}
    return with_added(keys, {"<|endoftext|>": CONTROL} | added)


def pieces(added: dict[str, int]) -> dict[str, Any]:
    found = import_protobuf().ModelProto.FromString((HERE / "older/bpe.model").read_bytes()).pieces
    keys = {"tokens": [p.piece for p in found], "scores": [p.score for p in found], "token_type": [p.type for p in found]}
    return with_added(keys | {"model": "llama", "pre": "default"}, added)


def answers(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "vocab.gguf"))
        w = gguf.GGUFWriter(path, "llama")
        w.add_name(name)
        for key, value in keys.items():
            add: Any = {str: w.add_string, list: w.add_array, bool: w.add_bool, int: w.add_uint32}[type(value)]
            add(f"tokenizer.ggml.{key}", value)
        w.write_header_to_file()
        w.write_kv_data_to_file()
        w.close()
        model = llama_cpp.Llama(path, vocab_only=True, verbose=False)
    some = [text.replace("a" * 100, "") for text in texts(int(os.environ.get("COUNT", "20")), 3)]
    if keys["pre"] == "qwen2":  # we normalise as Qwen's own tokenizer does, which llama.cpp leaves out
        some = [unicodedata.normalize("NFC", text) for text in some]
    return {"keys": keys, "answers": [{"text": text, "ids": model.tokenize(text.encode(), special=True)} for text in some]}


def main() -> None:
    spaces = {" " * n: USER for n in (2, 3, 4)}
    families = {
        "Qwen3": byte_level("qwen2", {"<|im_start|>": CONTROL, "<mask>": USER}) | {"add_bos_token": False},
        "Pythia": byte_level("olmo", spaces),
        "Gemma": pieces(spaces | {"\n": USER, "\n\n": USER, "<mask>": CONTROL}) | {"add_space_prefix": False},
        "Phi3": pieces({"<|endoftext|>": CONTROL, "<|im_start|>": CONTROL, "<mask>": USER}) | {"add_bos_token": False},
    }
    write(HERE / "gguf.json", {name: answers(name, keys) for name, keys in families.items()})


if __name__ == "__main__":
    main()
