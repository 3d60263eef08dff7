"""Records all that transformers' tokenizers tell of each token, for texts and pairs that are cut and padded.

With no argument it writes encodings.json for the small tokenizers here, as several classes read them.
With a folder and model names it writes the answers of those models to that folder.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from record_tokenizer import texts, write
from transformers import AutoTokenizer

HERE = Path(__file__).parent
CALLS: list[dict[str, Any]] = [
    {},
    {"pair": True},
    {"pair": True, "truncation": "longest_first", "max_length": 17},
    {"pair": True, "truncation": "longest_first", "max_length": 30, "padding": "max_length"},
    {"pair": True, "truncation": "only_second", "max_length": 24, "stride": 3, "padding": "longest"},
    {"truncation": "only_first", "max_length": 12, "stride": 0},
    {"pair": True, "add_special_tokens": False, "truncation": "longest_first", "max_length": 9},
]
SMALL: list[tuple[str, dict[str, Any]]] = [
    ("bert", {"tokenizer_class": "BertTokenizer", "model_max_length": 40}),
    ("bert", {"tokenizer_class": "MPNetTokenizer", "truncation_side": "left", "padding_side": "left"}),
    ("gpt2", {"tokenizer_class": "RobertaTokenizer"}),
    ("gpt2", {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": True}),
    ("gpt2", {"tokenizer_class": "CLIPTokenizer", "unk_token": "<s>"}),
    ("llama3", {"pad_token": "</s>", "model_input_names": ["input_ids", "token_type_ids"]}),
    ("llama2", {"pad_token": "</s>"}),
    ("mistral", {"tokenizer_class": "LlamaTokenizer", "pad_token": "</s>"}),
    ("other", {"pad_token": "<unk>"}),
]


def digits(values: list[int | None]) -> str:
    return "".join("-" if v is None else str(v) for v in values)


def answer(t: Any, call: dict[str, Any], firsts: list[str], seconds: list[str]) -> dict[str, Any]:
    keys = {key: value for key, value in call.items() if key != "pair"}
    if call.get("truncation") == "only_second":
        firsts = [text[:2] for text in firsts]
    pairs = seconds if "pair" in call else None
    flags = {f"return_{name}": True for name in ("offsets_mapping", "special_tokens_mask", "token_type_ids", "attention_mask")}
    got = t(firsts, pairs, return_overflowing_tokens="stride" in call, **flags, **keys)
    rows = [
        {
            "ids": e.ids,
            "flags": " ".join(digits(f) for f in (e.attention_mask, e.special_tokens_mask, e.sequence_ids)),
            "types": digits(e.type_ids),
            "words": [-1 if w is None else w for w in e.word_ids],
            "offsets": [n for span in e.offsets for n in span],
        }
        for e in got.encodings
    ]
    joined = t.convert_tokens_to_string(t.convert_ids_to_tokens(rows[0]["ids"]))
    return {"call": call, "texts": firsts, "seconds": pairs, "rows": rows, "joined": joined}


def answers(name: str, count: int, seed: int = 2) -> dict[str, Any]:
    t = AutoTokenizer.from_pretrained(name)
    some = [text.replace("a" * 100, "") for text in texts(2 * count * len(CALLS) + 1, seed)[1:]]
    calls = [
        answer(t, call, some[2 * i * count :][:count], some[(2 * i + 1) * count :][:count])
        for i, call in enumerate(CALLS)
        if t.pad_token or "padding" not in call
    ]
    longest = t.model_max_length if t.model_max_length < 1e9 else 0
    return {"calls": calls, "longest": longest, "typed": "token_type_ids" in t.model_input_names}


def main() -> None:
    if len(sys.argv) > 1:
        write(Path(sys.argv[1], "answers.json"), {m: answers(m, 60) for m in sys.argv[2:]})
        return
    recorded = {}
    for i, (base, config) in enumerate(SMALL):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(HERE / base / "tokenizer.json", folder)
            Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
            recorded[f"{base} {json.dumps(config)}"] = answers(folder, 2, i)
    write(HERE / "encodings.json", recorded)


if __name__ == "__main__":
    main()
