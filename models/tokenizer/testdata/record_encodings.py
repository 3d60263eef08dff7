"""Records all that transformers' tokenizers tell of each token, for texts and pairs that are cut and padded.

With no argument it writes encodings.json for the small tokenizers here, as several classes read them.
COUNT in the environment sets the number of texts in a call.
With a folder and model names it writes the answers of those models to that folder.
"""

import json
import os
import re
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


def whole(base: str) -> dict[str, str]:
    return {"tokenizer.json": f"{base}/tokenizer.json"}


def pieces(kind: str, name: str = "tokenizer.model") -> dict[str, str]:
    return {name: f"older/{kind}.model"}


MERGES = {"vocab.json": "older/vocab.json", "merges.txt": "older/merges.txt"}
MARIAN = pieces("unigram", "source.spm") | pieces("bpe", "target.spm") | {"vocab.json": "older/marian.json"}
RENAMED = {"3": {"content": "<|im_start|>", "special": True}, "900": {"content": "Plugh", "normalized": True}}
SMALL: list[tuple[dict[str, str], dict[str, Any]]] = [
    (whole("bert"), {"tokenizer_class": "BertTokenizer", "model_max_length": 40}),
    (whole("bert"), {"tokenizer_class": "MPNetTokenizer", "truncation_side": "left", "padding_side": "left"}),
    (whole("gpt2"), {"tokenizer_class": "RobertaTokenizer"}),
    (whole("gpt2"), {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": True}),
    (whole("gpt2"), {"tokenizer_class": "CLIPTokenizer", "unk_token": "<s>"}),
    (whole("llama3"), {"pad_token": "</s>", "model_input_names": ["input_ids", "token_type_ids"]}),
    (whole("llama2"), {"pad_token": "</s>"}),
    (whole("mistral"), {"tokenizer_class": "LlamaTokenizer", "pad_token": "</s>"}),
    (whole("other"), {"pad_token": "<unk>"}),
    (whole("unigram"), {"pad_token": "<unk>"}),
    (whole("unigram"), {"tokenizer_class": "T5Tokenizer", "extra_ids": 3}),
    (whole("unigram"), {"tokenizer_class": "DebertaV2Tokenizer", "unk_token": "<unk>"}),
    ({"vocab.txt": "older/vocab.txt"}, {"tokenizer_class": "BertTokenizer", "do_lower_case": False}),
    (MERGES, {"tokenizer_class": "GPT2Tokenizer", "add_bos_token": True}),
    (MERGES, {"tokenizer_class": "GPTNeoXTokenizer", "add_eos_token": True}),
    (pieces("unigram", "spiece.model"), {"tokenizer_class": "T5Tokenizer", "clean_up_tokenization_spaces": True}),
    (pieces("unigram", "sentencepiece.bpe.model"), {"tokenizer_class": "XLMRobertaTokenizer"}),
    (pieces("unigram", "spm.model"), {"tokenizer_class": "DebertaV2Tokenizer", "unk_token": "<unk>"}),
    (
        pieces("unigram", "spm.model"),
        {"tokenizer_class": "DebertaV2Tokenizer", "do_lower_case": True, "split_by_punct": True, "unk_token": "<unk>"},
    ),
    (pieces("unigram", "spiece.model"), {"tokenizer_class": "SiglipTokenizer", "model_max_length": 64}),
    (pieces("unigram"), {"tokenizer_class": "TokenizersBackend"}),
    (pieces("bpe"), {"tokenizer_class": "TokenizersBackend", "legacy": False, "added_tokens_decoder": RENAMED}),
    (pieces("bpe"), {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}),
    (pieces("bpe"), {"tokenizer_class": "GemmaTokenizer", "add_bos_token": True, "extra_special_tokens": ["<|end"]}),
    (MARIAN, {"tokenizer_class": "MarianTokenizer", "model_max_length": 512}),
    (
        MARIAN | {"target_vocab.json": "older/target.json"},
        {"tokenizer_class": "MarianTokenizer", "model_max_length": 512, "separate_vocabs": True},
    ),
]


def digits(values: list[int | None]) -> str:
    return "".join("-" if v is None else str(v) for v in values)


def answer(t: Any, call: dict[str, Any], firsts: list[str], seconds: list[str]) -> dict[str, Any]:
    keys = {key: value for key, value in call.items() if key != "pair"}
    if call.get("truncation") == "only_second":
        firsts = [text[:2] for text in firsts]
    pairs = seconds if "pair" in call else None
    flags = {f"return_{name}": True for name in ("offsets_mapping", "special_tokens_mask", "token_type_ids", "attention_mask")}
    if not t.is_fast:
        ids = t(firsts, pairs, **keys)["input_ids"]
        return {"call": call, "texts": firsts, "seconds": pairs, "rows": [{"ids": row} for row in ids]}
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
    # If Precompiled drops the first character of a text, the library's offsets are too early. Ours are not.
    some = [re.sub("a{100}|(?=[\x1b\x7f])", "a", text) for text in texts(2 * count * len(CALLS) + 1, seed)[1:]]
    calls = [
        answer(t, call, some[2 * i * count :][:count], some[(2 * i + 1) * count :][:count])
        for i, call in enumerate(CALLS)
        if (t.pad_token or "padding" not in call) and (t.is_fast or i < 2)
    ]
    some = [*some[: 4 * count], "", ">>fr<< <extra_id_1>a  <pad>xyzzy<|end Plugh</s>"]
    encoded = [t.encode(text) for text in some]
    targets = t(text_target=some)["input_ids"]
    plain = [
        {"text": text, "ids": ids, "decoded": t.decode(target, skip_special_tokens=True)} | ({} if target == ids else {"target": target})
        for text, ids, target in zip(some, encoded, targets, strict=True)
    ]
    longest = t.model_max_length if t.model_max_length < 1e9 else 0
    return {"calls": calls, "plain": plain, "longest": longest, "typed": "token_type_ids" in t.model_input_names}


def main() -> None:
    if len(sys.argv) > 1:
        write(Path(sys.argv[1], "answers.json"), {m: answers(m, 60) for m in sys.argv[2:]})
        return
    recorded = []
    for seed, (sources, config) in enumerate(SMALL):
        with tempfile.TemporaryDirectory() as folder:
            for name, source in sources.items():
                shutil.copy(HERE / source, Path(folder, name))
            Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
            recorded.append({"files": sources, "config": config} | answers(folder, int(os.environ.get("COUNT", "1")), seed))
    write(HERE / "encodings.json", {"all": recorded})


if __name__ == "__main__":
    main()
