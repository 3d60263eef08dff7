"""Records what transformers' AutoTokenizer makes of the small tokenizers here, given other files beside them.

It writes configs.json, and also ../names.json, which holds what transformers' names of classes, models and languages stand for.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from transformers.convert_slow_tokenizer import SLOW_TO_FAST_CONVERTERS
from transformers.models.auto import tokenization_auto as auto
from transformers.models.whisper import tokenization_whisper as whisper

HERE = Path(__file__).parent
PLAIN = "TokenizersBackend"
TEXTS = [
    "The quick Café , don't  1234 你好 cafe\u0301 ' s I'LL नमस्ते .",
    " <s> the</s>the <|endoftext|> [SEP] a <mask> xyzzy <new> PLUGH  <b>\n",
    "the <FILL_ME> fox<|1.00|>",
]
TEMPLATE = "{{ [bos_token, eos_token, unk_token, sep_token, pad_token, cls_token, mask_token, image_token] | join('|') }}{{ messages | tojson }}"
Files = dict[str, Any]


def names() -> dict[str, Any]:
    def resolved(name: str) -> str:
        found = auto.tokenizer_class_from_name(name)
        return PLAIN if found is None or found.__name__ in ("PythonBackend", "MistralCommonBackend") else str(found.__name__)

    models = {model: resolved(name) for model, name in sorted(auto.TOKENIZER_MAPPING_NAMES.items()) if name}
    spelled = [*dir(transformers), *models.values(), *SLOW_TO_FAST_CONVERTERS]
    classes = {name.removesuffix("Fast") for name in spelled if name.removesuffix("Fast").endswith("Tokenizer")}
    return {
        "classes": {name: resolved(name) for name in sorted(classes - {"AutoTokenizer"} | {PLAIN})},
        "models": models,
        "overruled": sorted(auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS),
        "languages": {code: code for code in whisper.LANGUAGES} | whisper.TO_LANGUAGE_CODE,
    }


def token(content: str, **flags: bool) -> dict[str, Any]:
    return {"content": content, **flags}


def config(name: str | None = None, **keys: Any) -> Files:
    return {"tokenizer_config.json": ({"tokenizer_class": name + "Tokenizer"} if name else {}) | keys}


def model(kind: str, **keys: Any) -> Files:
    return {"config.json": {"model_type": kind, **keys}}


def classes() -> Iterator[tuple[str, Files]]:
    for name in ("Bert", "DistilBert", "Electra", "MPNet"):
        yield "bert", config(name)
    for keys in (
        {"do_lower_case": False},
        {"do_lower_case": False, "strip_accents": True},
        {"strip_accents": False, "tokenize_chinese_chars": False},
        {"cls_token": "[SEP]", "unk_token": "[CLS]", "do_basic_tokenize": False, "never_split": ["don't"]},
    ):
        yield "bert", config("Bert", **keys)
    for name in (
        "GPT2",
        "CodeGen",
        "Roberta",
        "Bart",
        "Deberta",
        "GPTNeoX",
        "Cohere",
        "Qwen2",
        "Qwen3_5",
        "Llama",
        "Bloom",
        "Unheard",
    ):
        yield "llama3", config(name)
    for name in ("GPT2", "Roberta", "Qwen2", "Bloom"):
        yield "gpt2", config(name, add_prefix_space=True)
    yield "gpt2", config("CLIP", unk_token="<s>")
    for name in ("Llama", "CodeLlama", "Gemma"):
        yield "llama2", config(name)
        yield "llama2", config(name, add_prefix_space=False)
    yield "mistral", config("Llama", legacy=True, add_bos_token=False, add_eos_token=True)
    spoken = ["<|startoftranscript|>", "<|en|>", "<|zh|>", "<|translate|>", "<|transcribe|>", "<|notimestamps|>"]
    added = {420 + i: token(t, special=True) for i, t in enumerate(spoken)} | {430: token("<|1.00|>")}
    yield "gpt2", config("Whisper", added_tokens_decoder=added)
    yield "gpt2", config("Whisper", added_tokens_decoder=added, language="Chinese", task="translate", predict_timestamps=True)


def choices() -> Iterator[tuple[str, Files]]:
    yield "bert", model("bert") | config(do_lower_case=False)
    yield "bert", model("bert") | config("PreTrained", tokenizer_class="PreTrainedTokenizerFast", do_lower_case=False)
    yield "bert", model("llama", tokenizer_class="BertTokenizerFast") | config(do_lower_case=False)
    for kind in ("llama", "mistral", "phi3"):
        yield "llama2", model(kind) | config("Llama")
    yield "llama2", model("llama")
    yield "llama2", model("mistral") | config("Llama", auto_map={"AutoTokenizer": ["own.Own", None]})
    for kind in ("llama", "qwen2", "granite"):
        yield "gpt2", model(kind) | config("GPT2")
    yield "gpt2", model("qwen2") | config("Llama")


def keys() -> Iterator[tuple[str, Files]]:
    older = {"special_tokens_map.json": {"eos_token": token("<b>", lstrip=True), "additional_special_tokens": ["<new>"]}}
    listed = {"0": token("<s>", rstrip=True, special=True), "500": token("xyzzy"), "501": token("<b>", normalized=False)}
    for name in (None, "GPT2", "Qwen2"):
        yield "gpt2", config(name, eos_token="</s>") | older
        yield "gpt2", config(name, eos_token="<b>", bos_token="<s>", added_tokens_decoder=listed) | older
        yield "gpt2", config(name, additional_special_tokens=["<b>"]) | {"added_tokens.json": {"<b>": 423, "xyzzy": 422}}
    yield "gpt2", config(additional_special_tokens=[]) | older
    yield "gpt2", config("GPT2", bos_token=None, unk_token=None, pad_token=token("<b>", rstrip=True) | {"__type": "AddedToken"})
    yield (
        "gpt2",
        config(
            video_token="<new>", image_token="<b>", extra_special_tokens={"a_token": "xyzzy"}, additional_special_tokens=["PLUGH"]
        ),
    )
    yield "gpt2", config(extra_special_tokens=["<new>"], additional_special_tokens=["<b>"])
    yield "gpt2", config(split_special_tokens=True, added_tokens_decoder=listed)
    yield "gpt2", config(clean_up_tokenization_spaces=True)
    yield (
        "gpt2",
        config(clean_up_tokenization_spaces=True, clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output=True),
    )
    yield "bert", config(clean_up_tokenization_spaces=True, truncation_side="left")
    yield (
        "gpt2",
        config(
            legacy="yes", do_lower_case=7, stray=[{}], stray_token=3, max_length=2, padding_side="left", fix_mistral_regex=True
        ),
    )
    cut = {"direction": "Left", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    pad = {
        "strategy": {"Fixed": 99},
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "<b>",
    }
    yield "bert", {"tokenizer.json": {"truncation": cut, "padding": pad}}
    yield "bert", {"tokenizer.json": {"truncation": cut}} | config("Bert", truncation_side="right")
    several = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "listed"}]
    yield "gpt2", config(chat_template="config") | {"chat_template.jinja": "file\r\n\r\n"}
    for template in ("config", several, {"default": "named"}):
        yield (
            "gpt2",
            config(chat_template=template) | {"chat_template.jinja": None, "chat_template.json": {"chat_template": "processor"}},
        )


def answer(base: str, files: Files) -> dict[str, Any]:
    """A case has the tokenizer.json of base with some keys replaced, and TEMPLATE unless it has another or None."""
    changed = json.loads((HERE / base / "tokenizer.json").read_text()) | files.get("tokenizer.json", {})
    with tempfile.TemporaryDirectory() as folder:
        for name, content in ({"chat_template.jinja": TEMPLATE} | files | {"tokenizer.json": changed}).items():
            if content is not None:
                Path(folder, name).write_text(content if isinstance(content, str) else json.dumps(content))
        t = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    short = t.encode(TEXTS[0], truncation=True, max_length=8)
    chat = t.apply_chat_template([{"role": "user", "content": "é"}], tokenize=False)
    ids = [t.encode(text) for text in TEXTS]
    decoded = [t.decode(one, skip_special_tokens=True) for one in ids]
    return {"base": base, "files": files, "ids": ids, "decoded": decoded, "short": short, "eos": t.eos_token_id, "chat": chat}


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def main() -> None:
    (HERE.parent / "names.json").write_text(
        "{\n" + ",\n".join(f'"{key}":{compact(value)}' for key, value in names().items()) + "\n}\n"
    )
    cases = ",\n".join(compact(answer(*case)) for case in [*classes(), *choices(), *keys()])
    (HERE / "configs.json").write_text(
        f'{{"all":{{"texts":{compact(TEXTS)},"template":{compact(TEMPLATE)},"cases":[\n{cases}\n]}}}}\n'
    )


if __name__ == "__main__":
    main()
