"""Writes small vocabularies in the files that came before tokenizer.json, and a tokenizer.json of Unigram."""

import io
import json
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import sentencepiece
from record_tokenizer import texts, write
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers.convert_slow_tokenizer import import_protobuf

HERE = Path(__file__).parent
OLDER = HERE / "older"
# A few rules in the manner of nmt_nfkc, whose own table takes 240 KB.
RULES = (
    {text: unicodedata.normalize("NFKC", text) for text in ["e\u0301", "ﬁ", "½", "²", "…", "ǅ", *"Ｆｕｌ"]}
    | dict.fromkeys("\t\n\r\xa0\u3000\u2028\u200b\ufeff▁", " ")
    | {"\x7f": "", "\x1b": ""}
)


def train(name: str, **keys: Any) -> Any:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts(200, 0)), model_writer=model, model_type=name, character_coverage=0.98, minloglevel=2, **keys
    )
    proto = import_protobuf().ModelProto.FromString(model.getvalue())
    proto.normalizer_spec.ClearField("normalization_rule_tsv")  # a path
    (OLDER / f"{name}.model").write_bytes(proto.SerializeToString())
    return proto


def codes(text: str) -> str:
    return " ".join(f"{ord(c):X}" for c in text)


def main() -> None:
    OLDER.mkdir(exist_ok=True)
    Tokenizer.from_file(str(HERE / "bert/tokenizer.json")).model.save(str(OLDER))
    Tokenizer.from_file(str(HERE / "gpt2/tokenizer.json")).model.save(str(OLDER))
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules.tsv")
        rules.write_text("".join(f"{codes(old)}\t{codes(new)}\n" for old, new in RULES.items()))
        ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
        unigram = train("unigram", vocab_size=220, hard_vocab_limit=False, normalization_rule_tsv=str(rules), user_defined_symbols=["xyzzy", "ﬁne"], **ids)
    as_llama = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    bpe = train("bpe", vocab_size=560, user_defined_symbols=["<unused>", "xyzzy"], allow_whitespace_only_pieces=True, **as_llama)

    source, target = ([p.piece for p in proto.pieces if p.type != 3] for proto in (unigram, bpe))
    for name, pieces in {"marian": source[::-1] + target[:-9], "target": target}.items():
        tokens = dict.fromkeys(["</s>", "<unk>", ">>fr<<", "ß", *pieces, "<pad>"])
        write(OLDER / f"{name}.json", {token: i for i, token in enumerate(tokens)})

    scored = [(p.piece, round(p.score, 3)) for p in unigram.pieces] + [(f"<0x{b:02X}>", 0.0) for b in range(0xF0)]
    t = Tokenizer(models.Unigram(scored, unk_id=2, byte_fallback=True))
    precompiled = normalizers.Precompiled(unigram.normalizer_spec.precompiled_charsmap)
    t.normalizer = normalizers.Sequence([precompiled, normalizers.Replace(Regex(" {2,}"), " ")])
    t.pre_tokenizer, t.decoder = pre_tokenizers.Metaspace(), decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])
    write(HERE / "unigram/tokenizer.json", json.loads(t.to_str()))


if __name__ == "__main__":
    main()
