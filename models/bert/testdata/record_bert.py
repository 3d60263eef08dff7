"""Records what transformers gives, for the tests of this package.

With no argument it writes a tiny random checkpoint here, and its answers.
With a folder and model names it writes the answers of those models to that folder.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import transformers as hf

HERE = Path(__file__).parent
TEXTS = ["", "The quick brown foxes, " * 70, "Café 你好 🙂"] + [
    f"the {'quick ' * n}foxes" for n in range(7)
]


def numbers(x: torch.Tensor) -> list[float]:
    return [round(v, 6) for v in x.flatten().tolist()]


@torch.no_grad()
def answer(model: Any, tokenizer: Any, longest: int) -> dict[str, Any]:
    """Returns each pooling of each text alone, and the states of one whose second half is another segment."""
    texts = [
        tokenizer(t, truncation=True, max_length=longest, return_tensors="pt").input_ids
        for t in TEXTS
    ]
    states = [model(ids).last_hidden_state[0] for ids in texts]
    pooled = {
        "mean": [s.mean(0) for s in states],
        "max": [s.amax(0) for s in states],
        "cls": [s[0] for s in states],
    }
    vectors = {
        name: numbers(torch.nn.functional.normalize(torch.stack(rows)))
        for name, rows in pooled.items()
    }
    ids = texts[1][:, :6]
    pair = model(
        ids, token_type_ids=torch.tensor([[0, 0, 0, 1, 1, 1]])
    ).last_hidden_state
    return {
        "texts": TEXTS,
        "vectors": vectors,
        "ids": ids[0].tolist(),
        "states": numbers(pair),
    }


def tiny(folder: Path) -> dict[str, Any]:
    sizes: dict[str, Any] = {
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    model = hf.BertForPreTraining(
        hf.BertConfig(vocab_size=320, max_position_embeddings=24, **sizes)
    ).eval()
    for name, p in model.named_parameters():
        p.data = torch.randn_like(p) * 0.3 + name.endswith("LayerNorm.weight")
    model.save_pretrained(folder)
    shutil.copy(HERE / "../../tokenizer/testdata/bert/tokenizer.json", folder)
    modules = [
        {"name": t, "type": f"sentence_transformers.models.{t}", "path": path}
        for t, path in [
            ("Transformer", ""),
            ("Pooling", "Pooling"),
            ("Normalize", "Normalize"),
        ]
    ]
    pooling = {
        "word_embedding_dimension": 16,
        "pooling_mode_cls_token": True,
        "pooling_mode_mean_tokens": False,
    }
    files = {
        "modules.json": modules,
        "Pooling/config.json": pooling,
        "sentence_bert_config.json": {"max_seq_length": 20},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content) + "\n")
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json")
    )
    return answer(model.bert, tokenizer, 20) | {"pooling": "cls"}


def real(name: str) -> dict[str, Any]:
    return answer(
        hf.AutoModel.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name), 256
    ) | {"pooling": "mean"}


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if len(sys.argv) > 1:
        folder, answers = Path(sys.argv[1]), {name: real(name) for name in sys.argv[2:]}
    else:
        folder, answers = HERE, {"testdata/tiny": tiny(HERE / "tiny")}
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
