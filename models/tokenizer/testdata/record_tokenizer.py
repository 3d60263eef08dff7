"""Records what the tokenizers and transformers libraries give, for the tests of this package.

With no argument it trains small tokenizers of each family, and writes them and their answers here.
With a folder and model names it writes the answers of those models for 1,000 strings to that folder.
"""

import json
import random
import sys
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from tokenizers import processors as post
from transformers import AutoTokenizer

HERE = Path(__file__).parent
WORDS = [
    *[
        "the",
        "quick",
        "brown",
        "foxes",
        "The",
        "unbelievable",
        "don't",
        "I'LL",
        "we've",
        "it's",
        "e-mail",
        "U.S.A.",
    ],
    *[
        "café",
        "cafe\u0301",
        "Ångström",
        "İstanbul",
        "ΟΔΟΣ",
        "straße",
        "Việt",
        "ﬁne",
        "Ｆｕｌｌ",
        "ǅ",
        "привет",
    ],
    *[
        "你好世界",
        "日本語のテキスト",
        "한국어",
        "𠮷野家",
        "مرحبا",
        "שָׁלוֹם",
        "नमस्ते",
        "สวัสดี",
        "。",
        "「引用」",
    ],
    *[
        "🙂",
        "👩\u200d👩\u200d👧",
        "🇳🇴",
        "👍🏽",
        "❤\ufe0f",
        "∑x²",
        "½",
        "€5",
        "—",
        "…",
        "“so”",
        "▁",
        "##ing",
    ],
    *[
        "if x[i] != nil {",
        "a+=b<<2;",
        "snake_case",
        "def f(*a):",
        "// $HOME",
        "https://example.com/?q=1",
        "\\n",
    ],
    *[
        "7",
        "1234567",
        "3.14",
        "٣٤",
        "\0",
        "\x1b[0m",
        "\x7f",
        "\xad",
        "\ufffd",
        "\ufeff",
        "\u200b",
        "\ue000",
        "a" * 120,
    ],
    *[
        "<|endoftext|>",
        "<|im_start|>",
        "<s>",
        "</s>",
        "[SEP]",
        "<mask>",
        "<0x41>",
        "Plugh",
        "xyzzy",
        "<|end",
    ],
]
SPACES = [
    "",
    " ",
    " ",
    " ",
    " ",
    "  ",
    "     ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    " \n ",
    "\xa0",
    "\u3000",
    "\u2028",
    "\x85",
]
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def texts(count: int, seed: int) -> list[str]:
    """Returns strings of words in many scripts, with all manner of white space between them."""
    r = random.Random(seed)
    return [""] + [
        "".join(r.choice(SPACES) + r.choice(WORDS) for _ in range(r.randint(0, 9)))
        + r.choice(SPACES)
        for _ in range(count - 1)
    ]


def answers(t: Tokenizer, count: int) -> list[dict[str, object]]:
    t.no_padding()
    t.no_truncation()
    return [
        {"text": s, "ids": t.encode(s).ids, "decoded": t.decode(t.encode(s).ids)}
        for s in texts(count, 1)
    ]


def byte_level(splitter: pre.PreTokenizer, whole_words: bool = False) -> Tokenizer:
    t = Tokenizer(models.BPE(ignore_merges=whole_words))
    t.pre_tokenizer, t.decoder = splitter, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=420,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre.ByteLevel.alphabet(),
    )
    t.train_from_iterator(texts(200, 0), trainer)
    return t


def sentence_piece(legacy: bool) -> Tokenizer:
    t = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    t.pre_tokenizer = pre.Metaspace()
    specials = ["<unk>", "<s>", "</s>"] + [f"<0x{b:02X}>" for b in range(256)]
    t.train_from_iterator(
        texts(200, 0),
        trainers.BpeTrainer(vocab_size=440, special_tokens=specials, limit_alphabet=70),
    )
    file = json.loads(t.to_str())
    file["added_tokens"], file["pre_tokenizer"] = file["added_tokens"][:3], None
    t = Tokenizer.from_str(json.dumps(file))
    if legacy:
        t.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    else:
        t.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    t.post_processor = post.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    t.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return t


def word_piece() -> Tokenizer:
    t = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    t.normalizer, t.pre_tokenizer, t.decoder = (
        norm.BertNormalizer(),
        pre.BertPreTokenizer(),
        decoders.WordPiece(),
    )
    trainer = trainers.WordPieceTrainer(
        vocab_size=320, special_tokens=["[UNK]", "[CLS]", "[SEP]"], limit_alphabet=120
    )
    t.train_from_iterator(texts(200, 0), trainer)
    t.post_processor = post.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return t


def other_steps() -> Tokenizer:
    t = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    steps = [
        norm.NFKD(),
        norm.StripAccents(),
        norm.Lowercase(),
        norm.Replace(Regex(" {2,}"), " "),
        norm.Strip(),
    ]
    t.normalizer, t.decoder = norm.Sequence(steps), decoders.Metaspace()
    t.pre_tokenizer = pre.Sequence(
        [
            pre.Metaspace(),
            pre.Punctuation("merged_with_previous"),
            pre.Digits(),
            pre.Whitespace(),
        ]
    )
    t.train_from_iterator(
        texts(200, 0),
        trainers.BpeTrainer(
            vocab_size=180, special_tokens=["<unk>"], limit_alphabet=70
        ),
    )
    t.add_tokens(
        [
            AddedToken("PLUGH", single_word=True),
            AddedToken("xyzzy", rstrip=True, normalized=False),
        ]
    )
    return t


def small() -> dict[str, Tokenizer]:
    gpt2 = byte_level(
        pre.Sequence(
            [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]
        )
    )
    gpt2.add_special_tokens(["<|endoftext|>", AddedToken("<mask>", lstrip=True)])
    words = pre.Sequence(
        [
            pre.Split(Regex(LLAMA3), "isolated"),
            pre.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    llama3 = byte_level(words, whole_words=True)
    llama3.normalizer = norm.NFC()
    llama3.post_processor = post.Sequence(
        [
            post.ByteLevel(),
            post.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)]),
        ]
    )
    legacy, mistral = sentence_piece(legacy=True), sentence_piece(legacy=False)
    return {
        "gpt2": gpt2,
        "llama3": llama3,
        "llama2": legacy,
        "mistral": mistral,
        "bert": word_piece(),
        "other": other_steps(),
    }


def write(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n",
        encoding="utf-8",
    )


def auto_answers(name: str) -> list[dict[str, object]]:
    t = AutoTokenizer.from_pretrained(name)
    encoded = [(s, t.encode(s)) for s in texts(1000, 1)]
    return [
        {"text": s, "ids": ids, "decoded": t.decode(ids, skip_special_tokens=True)}
        for s, ids in encoded
    ]


def main() -> None:
    if len(sys.argv) > 1:
        write(
            Path(sys.argv[1], "answers.json"),
            {m: auto_answers(m) for m in sys.argv[2:]},
        )
        return
    tokenizers = small()
    for name, t in tokenizers.items():
        write(HERE / name / "tokenizer.json", json.loads(t.to_str()))
    write(
        HERE / "answers.json",
        {f"testdata/{name}": answers(t, 80) for name, t in tokenizers.items()},
    )


if __name__ == "__main__":
    main()
