"""Makes a tiny checkpoint of each encoder with all its heads, and records its states, logits and gradients.

It also has sentence-transformers save tiny models with its modules. Run it from the top folder:

    python -m models.text.testdata.record_networks
"""

import json
import shutil
from pathlib import Path
from typing import Any

import sentence_transformers as st
import tokenizers
import torch
import transformers as hf
from safetensors.torch import save_file
from sentence_transformers.sentence_transformer import modules

from models.internal.oracle.testdata import tiny

HERE = Path(__file__).parent
WORDS = ["the", "cat", "sat", "on", "mat", "who", "in", "is"]
LETTERS = "abcdefghilmnoprstuwx.,?:é"
HEADS = [
    "SequenceClassification",
    "TokenClassification",
    "QuestionAnswering",
    "MaskedLM",
]
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
RELATIVE = {
    "relative_attention": True,
    "pos_att_type": "p2c|c2p",
    "position_biased_input": False,
}


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def word_piece(kind: Any, special: str) -> Any:
    pieces = [*WORDS, *LETTERS, *("##" + letter for letter in LETTERS)]
    return kind(vocab=numbered(special.split() + pieces), do_lower_case=False)


def byte_level() -> Any:
    spell = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    letters = spell.pre_tokenize_str(LETTERS + " 🙂")[0][0]
    merges = [
        (("Ġ" + word)[: i + 1], word[i]) for word in WORDS for i in range(len(word))
    ]
    merges = list(dict.fromkeys(merges))
    tokens = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        "<mask>",
        *letters,
        *map("".join, merges),
    ]
    return hf.RobertaTokenizer(vocab=numbered(tokens), merges=merges)


def unigram(kind: Any, special: str) -> Any:
    pieces = ["▁", *LETTERS, *("▁" + word for word in WORDS)]
    return kind(
        vocab=[(token, 0.0) for token in special.split()]
        + [(p, -2 - i / 16) for i, p in enumerate(pieces)]
    )


def families() -> dict[str, tuple[str, Any, dict[str, Any], str]]:
    """Returns the type, the tokenizer and the config of each folder, and the head whose gradients are recorded."""
    bert, angled = "[PAD] [UNK] [CLS] [SEP] [MASK]", "<s> <pad> </s> <unk> <mask>"
    deberta = "[PAD] [CLS] [SEP] [UNK] [MASK]"
    distil = {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2}
    v3 = {
        "position_buckets": 8,
        "max_relative_positions": 20,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    }
    v2 = {
        "max_relative_positions": 5,
        "conv_kernel_size": 3,
        "conv_groups": 2,
        "type_vocab_size": 2,
        "embedding_size": 12,
    }
    modern: dict[str, Any] = {
        "local_attention": 6,
        "global_attn_every_n_layers": 2,
        "global_rope_theta": 900.0,
        "local_rope_theta": 40.0,
    }
    modern |= {
        "pad_token_id": 1,
        "classifier_pooling": "mean",
        "id2label": {"0": "O", "1": "I-CAT"},
    }
    sequences, tokens, questions, masks = HEADS
    return {
        "bert": ("bert", word_piece(hf.BertTokenizer, bert), SIZES, sequences),
        "distilbert": (
            "distilbert",
            word_piece(hf.DistilBertTokenizer, bert),
            distil,
            questions,
        ),
        "roberta": (
            "roberta",
            byte_level(),
            SIZES | {"type_vocab_size": 1, "hidden_act": "relu"},
            masks,
        ),
        "xlm-roberta": (
            "xlm-roberta",
            unigram(hf.XLMRobertaTokenizer, angled),
            SIZES,
            tokens,
        ),
        "mpnet": (
            "mpnet",
            word_piece(hf.MPNetTokenizer, angled + " [UNK]"),
            SIZES,
            sequences,
        ),
        "deberta-v3": (
            "deberta-v2",
            unigram(hf.DebertaV2Tokenizer, deberta),
            SIZES | RELATIVE | v3 | {"legacy": False},
            sequences,
        ),
        "deberta-v2": (
            "deberta-v2",
            unigram(hf.DebertaV2Tokenizer, deberta),
            SIZES | RELATIVE | v2 | {"position_biased_input": True},
            masks,
        ),
        "modernbert": ("modernbert", byte_level(), SIZES | modern, sequences),
    }


def load(folder: Path, head: str, **config: Any) -> Any:
    return getattr(hf, "AutoModelFor" + head).from_pretrained(folder, **config).eval()


def write(
    folder: Path, kind: str, tokenizer: Any, sizes: dict[str, Any], own: str
) -> None:
    """Writes one checkpoint that has the weights of every head. Its config names one of them."""
    tokenizer.model_max_length = 64
    tokenizer.save_pretrained(folder)
    labels = {"id2label": {"0": "O", "1": "B-CAT", "2": "I-CAT"}}
    keys = (
        {
            "vocab_size": len(tokenizer),
            "max_position_embeddings": 66,
            "dtype": "float32",
        }
        | labels
        | sizes
    )
    weights: tiny.Tensors = {}
    for head in HEADS:
        config = hf.AutoConfig.for_model(kind, **keys)
        if head == "QuestionAnswering":
            config.num_labels = 2
        model = tiny.randomize(getattr(hf, "AutoModelFor" + head).from_config(config))
        weights = (
            dict(model.named_parameters()) | weights
        )  # in which a tied one has one name
        if head == own:
            architectures = [type(model).__name__]
    save_file(
        {name: w.detach().bfloat16() for name, w in weights.items()},
        folder / "model.safetensors",
        {"format": "pt"},
    )
    if own == "QuestionAnswering":
        del keys["id2label"]
    (folder / "config.json").write_text(
        json.dumps({"model_type": kind, "architectures": architectures} | keys) + "\n"
    )


def as_ours(gradients: tiny.Tensors) -> tiny.Tensors:
    """Gives the last bias of a head for masks the one of its two names that belongs to a layer."""
    twins = {
        "lm_head.bias": "lm_head.decoder.bias",
        "cls.predictions.bias": "cls.predictions.decoder.bias",
    }
    return {twins.get(name, name): g for name, g in gradients.items()}


def record(folder: Path, head: str) -> None:
    model = load(folder, head)
    ids = torch.tensor(
        [[2, 9, 12, 17, 30, 8, 1, 21, 3, 7, 11], [2, 31, 12, 6, 25, 19, 3, 0, 0, 0, 0]]
    )
    mask = torch.arange(11) < torch.tensor([[11], [7]])
    segments = (
        (torch.arange(11) > 4)
        * mask
        * (getattr(model.config, "type_vocab_size", 0) > 1)
    )

    def run(
        ids: torch.Tensor, mask: torch.Tensor, segments: torch.Tensor
    ) -> tiny.Tensors:
        out = model(
            ids,
            attention_mask=mask.long(),
            token_type_ids=segments,
            output_hidden_states=True,
        )
        logits = (
            out.logits
            if "logits" in out
            else torch.stack([out.start_logits, out.end_logits], 2)
        )
        present, states = (
            mask[..., None],
            out.get("decoder_hidden_states") or out.hidden_states,
        )
        return {
            "logits": logits * present if logits.dim() == 3 else logits,
            "states": torch.stack(states) * present,
        }

    tiny.record(
        folder,
        model,
        {"ids": ids, "mask": mask, "segments": segments.long()},
        run,
        save=None,
        adapt=as_ours,
    )


def bart() -> None:
    """Writes and records BART, whose one head here is that for sequences."""
    tokenizer = byte_level()
    tokenizer.model_max_length = 64
    tokenizer.save_pretrained(HERE / "bart")
    sizes: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": 64,
        "d_model": 16,
    }
    for half in ("encoder", "decoder"):
        sizes |= {
            f"{half}_layers": 1,
            f"{half}_attention_heads": 2,
            f"{half}_ffn_dim": 8,
        }
    tiny.randomize(
        hf.BartForSequenceClassification(hf.BartConfig(**sizes))
    ).bfloat16().save_pretrained(HERE / "bart")
    file = HERE / "bart/config.json"
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"dtype": "float32"}) + "\n"
    )
    record(HERE / "bart", "SequenceClassification")


def save(model: Any, name: str, **options: Any) -> Path:
    tiny.randomize(model).save(str(HERE / name), create_model_card=False, **options)
    return HERE / name


def sentence_models() -> None:
    def transformer() -> Any:
        small = {"num_hidden_layers": 1, "hidden_size": 8, "intermediate_size": 8}
        return modules.Transformer(
            str(HERE / "bert"),
            config_kwargs=small,
            model_kwargs={"ignore_mismatched_sizes": True},
            max_seq_length=24,
        )

    every = modules.Pooling(
        8, tuple(reversed(modules.Pooling.POOLING_MODES)), include_prompt=False
    )
    layers = [
        modules.Dense(48, 6, use_residual=True),
        modules.Normalize(),
        modules.Dropout(0.5),
    ]
    layers += [
        modules.Dense(
            6, 6, bias=False, activation_function=torch.nn.GELU(), use_residual=True
        ),
        modules.LayerNorm(6),
        modules.Normalize(),
    ]
    prompts = {"query": "who is: ", "document": "in: "}
    save(
        st.SentenceTransformer(
            modules=[transformer(), every, *layers],
            prompts=prompts,
            default_prompt_name="document",
        ),
        "modules",
    )

    # The layout of the library's first years.
    old = save(
        st.SentenceTransformer(
            modules=[transformer(), modules.Pooling(8), modules.Dense(8, 4)]
        ),
        "old",
        safe_serialization=False,
    )
    (old / "config_sentence_transformers.json").unlink()
    files = [
        file for file in old.iterdir() if file.is_file() and file.name != "modules.json"
    ]
    (old / "0_Transformer").mkdir()
    for file in files:
        file.rename(old / "0_Transformer" / file.name)
    listed = [
        {
            "idx": i,
            "name": str(i),
            "path": f"{i}_{kind}",
            "type": f"sentence_transformers.models.{kind}",
        }
        for i, kind in enumerate(["Transformer", "Pooling", "Dense"])
    ]
    switches = {
        "word_embedding_dimension": 8,
        "pooling_mode_mean_tokens": True,
        "pooling_mode_cls_token": True,
        "pooling_mode_max_tokens": False,
    }
    tiny.randomize(modules.Dense(16, 4)).save(
        str(old / "2_Dense"), safe_serialization=False
    )
    contents = {
        "modules.json": listed,
        "1_Pooling/config.json": switches,
        "0_Transformer/sentence_bert_config.json": {
            "max_seq_length": 12,
            "do_lower_case": True,
        },
    }
    for name, content in contents.items():
        (old / name).write_text(json.dumps(content) + "\n")

    one = {
        "num_hidden_layers": 1,
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_labels": 1,
    }
    save(
        st.CrossEncoder(
            str(HERE / "bert"),
            config_kwargs=one,
            model_kwargs={"ignore_mismatched_sizes": True},
            max_length=20,
            activation_fn=torch.nn.Tanh(),
        ),
        "reranker",
    )
    scores = modules.Dense(
        8, 1, activation_function=torch.nn.Identity(), module_output_name="scores"
    )
    save(
        st.CrossEncoder(modules=[transformer(), modules.Pooling(8, "cls"), scores]),
        "scorer",
    )


def main() -> None:
    torch.set_num_threads(1)
    for folder in HERE.iterdir():
        if folder.is_dir():
            shutil.rmtree(folder)
    for name, (kind, tokenizer, sizes, head) in families().items():
        write(HERE / name, kind, tokenizer, sizes, head)
        record(HERE / name, head)
    bart()
    sentence_models()


if __name__ == "__main__":
    main()
