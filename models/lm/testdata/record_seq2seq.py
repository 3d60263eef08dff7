"""Records what transformers gives for encoder-decoders, and by beam search.

With no arguments it writes tiny checkpoints and their answers beside itself.
With a folder and the names of models, it writes what they generate to answers.json there.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import torch
import transformers as hf
from transformers.models.t5.modeling_t5 import T5Attention

from models.internal.oracle.testdata import tiny

HERE = Path(__file__).parent
SOURCE = torch.tensor([[5, 9, 3, 17, 30, 8, 8, 21, 3, 11, 6, 2], [31, 4, 12, 2] * 3])
MASK = torch.arange(12) < torch.tensor([[12], [4]])
LABELS = torch.tensor([[7, 3, 19, 19, 4, 28, 13, 10, 2], [9, 23, 2] + [-100] * 6])

T5: dict[str, Any] = {"vocab_size": 32, "d_model": 12, "d_ff": 16, "d_kv": 4}
T5 |= {"num_heads": 2, "num_layers": 2, "decoder_start_token_id": 0}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 7}
BART: dict[str, Any] = {"vocab_size": 32, "d_model": 12, "max_position_embeddings": 96}
BART |= {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
BART |= {"decoder_layers": 2, "decoder_attention_heads": 3, "decoder_ffn_dim": 8}
MARIAN = BART | {"pad_token_id": 29, "decoder_start_token_id": 29}
MARIAN |= {"scale_embedding": True, "activation_function": "swish"}
CONFIGS = {
    "t5": hf.T5Config(**T5),
    "flan": hf.T5Config(
        **T5,
        num_decoder_layers=1,
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
    ),
    "mt5": hf.MT5Config(**T5, num_decoder_layers=1, layer_norm_epsilon=0.01),
    "bart": hf.BartConfig(**BART),
    "marian": hf.MarianConfig(**MARIAN),
    "marian-apart": hf.MarianConfig(
        **MARIAN, share_encoder_decoder_embeddings=False, decoder_vocab_size=30
    ),
}

# Each is some keys, and one more that is to change the tokens.
CONTRASTS: list[tuple[dict[str, Any], dict[str, Any]]] = [
    ({}, {"length_penalty": 2.0}),
    ({}, {"length_penalty": -1.0}),
    ({"length_penalty": 2.0}, {"early_stopping": True}),
    ({"length_penalty": 2.0}, {"early_stopping": "never"}),
    ({}, {"min_new_tokens": 5}),
    ({"repetition_penalty": 1.7}, {"renormalize_logits": True}),
]
SEARCHES: list[dict[str, Any]] = [
    {"max_new_tokens": 20, "no_repeat_ngram_size": 2},
    {"num_beams": 3, "max_length": 80, "min_length": 70, "no_repeat_ngram_size": 3}
    | {"forced_bos_token_id": 4, "forced_eos_token_id": 2, "eos_token_id": 2}
    | {"bad_words_ids": [[29], [8, 8]], "renormalize_logits": True},
]

REAL = {
    "t5": "translate English to German: The weather is fine, so we shall walk to the old house.",
    "gpt2": "The best thing about a walk in the hills is",
    "bart": "The town council voted on Tuesday to rebuild the wooden footbridge that a flood swept away "
    "last spring. Engineers said that the new bridge, of steel, will stand a metre higher and cost "
    "about two million pounds. Shopkeepers on the east bank, who have lost a third of their trade, "
    "welcomed the decision, but asked why it had taken eleven months. Work is to begin in June and "
    "should end before the winter. Until then a free bus will run every twenty minutes.",
}


def load(name: str | Path) -> Any:
    config = hf.AutoConfig.from_pretrained(name)
    auto: Any = hf.AutoModelForCausalLM
    if config.is_encoder_decoder:
        auto = hf.AutoModelForSeq2SeqLM
    return auto.from_pretrained(name, dtype="float32")


def make(name: str, config: Any) -> None:
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    if name in ("flan", "mt5"):  # whose heads are their own
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    fixed = {n: p.clone() for n, p in model.named_parameters() if not p.requires_grad}
    tiny.randomize(model, 0.4)
    model.load_state_dict(fixed, strict=False)
    if hasattr(model, "final_logits_bias"):
        bias = tiny.wave(0, *model.final_logits_bias.shape).bfloat16()
        model.final_logits_bias.copy_(bias)

    def run(source: Any, mask: Any, labels: Any) -> tiny.Tensors:
        out = model(source, mask, labels=labels)
        return {"logits": out.logits, "loss": out.loss}

    inputs = {"source": SOURCE, "mask": MASK, "labels": LABELS}
    tiny.record(HERE / name, model, inputs, run)


def search(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    """Returns the new tokens of a tiny model that has this generation_config.json."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
        file = Path(folder, "generation_config.json")
        file.write_text(json.dumps(json.loads(file.read_text()) | keys))
        model = load(folder)
        ids = model.generate(SOURCE[:1], attention_mask=MASK[:1])[0].tolist()
    given = 1 if model.config.is_encoder_decoder else SOURCE.shape[1]
    return {"Keys": keys, "IDs": ids[given:]}


def contrast(base: dict[str, Any], more: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns a search without a key and one with it, under ends for which they differ."""
    random = Random(0)
    for _ in range(20):
        ends = {"eos_token_id": random.sample(range(48), 12), "max_new_tokens": 16}
        keys = ends | {"num_beams": 3} | base
        pair = [search("llama", keys), search("llama", keys | more)]
        if pair[0]["IDs"] != pair[1]["IDs"]:
            return pair
    raise RuntimeError(f"{more} changes nothing")


def real(name: str) -> dict[str, Any]:
    model, tokenizer = load(name), hf.AutoTokenizer.from_pretrained(name)
    prompt = REAL[model.config.model_type]
    inputs = tokenizer(prompt, return_tensors="pt")
    given = 0 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]

    def text(**keys: Any) -> Any:
        ids = model.generate(**inputs, **keys)[0, given:]
        return tokenizer.decode(ids, skip_special_tokens=True)

    beams = {"num_beams": 3, "no_repeat_ngram_size": 2, "length_penalty": 1.5}
    return {
        "Prompt": prompt,
        "Own": text(max_new_tokens=80),
        "Beams": text(max_new_tokens=24, **beams),
    }


def write(path: Path, answers: dict[str, Any]) -> None:
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    if len(sys.argv) > 1:
        write(Path(sys.argv[1], "answers.json"), {n: real(n) for n in sys.argv[2:]})
        return
    for name, config in CONFIGS.items():
        make(name, config)
    searched = ["t5", "bart", "marian", "llama"]
    searches = {name: [search(name, keys) for keys in SEARCHES] for name in searched}
    searches["llama"] += [s for keys in CONTRASTS for s in contrast(*keys)]
    write(HERE / "searches.json", searches)
    offsets = torch.arange(-140, 141)
    buckets = {
        name: T5Attention._relative_position_bucket(offsets, both).tolist()
        for name, both in [("encoder", True), ("decoder", False)]
    }
    write(HERE / "../../t5/testdata/buckets.json", buckets)


if __name__ == "__main__":
    main()
