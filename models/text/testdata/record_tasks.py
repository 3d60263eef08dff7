"""Records what transformers' pipelines and sentence-transformers give, for the tests of this package.

With no argument it writes the answers of the tiny models to tasks.json. With a folder and the names
of models it writes theirs to answers.json there. Run it from the top folder:

    python -m models.text.testdata.record_tasks
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers as hf

HERE = Path(__file__).parent
Case = dict[
    str, Any
]  # a task, its texts and its other arguments, and new keys for the model's files
CONFIG, MODEL, POOLING = (
    "config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
)
CLASSES = {
    "bert": "Bert",
    "distilbert": "DistilBert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "mpnet": "MPNet",
}
CLASSES |= {
    "deberta-v3": "DebertaV2",
    "deberta-v2": "DebertaV2",
    "modernbert": "ModernBert",
}
SHORT = ["the café cat 🙂 sat, on the mat.", "who is in the box on the mat?"]
LONG = " ".join(
    f"the {word} cat sat on mat {i * 'a'}."
    for i, word in enumerate(["red", "old", "big", "sad", "tall", "café", "wet"])
)
STORY = (
    "Zoë Müller 🙂 flew from São Paulo to Berlin for Siemens AG, and met 李雷 of the United Nations. "
    "The Eiffel Tower was finished in 1889 by Gustave Eiffel's company."
)
REAL = [
    "A fine film, and I'd see it again!",
    "",
    STORY,
    "Two hours lost.",
    " ".join([STORY] * 14),
]


def run(name: str, case: Case) -> Any:
    task, texts = case["task"], case["texts"]
    if task in ("embed", "rerank"):
        import sentence_transformers as st

        if task == "embed":
            return st.SentenceTransformer(name).encode(
                texts, prompt_name=case.get("prompt")
            )
        return st.CrossEncoder(name).predict([(case["query"], text) for text in texts])
    pipeline: Any = hf.pipeline(task, name)
    longest = min(
        pipeline.tokenizer.model_max_length,
        pipeline.model.config.max_position_embeddings,
    )
    pipeline.tokenizer.model_max_length = longest
    if task == "text-classification":
        if "query" in case:
            texts = [{"text": case["query"], "text_pair": text} for text in texts]
        return pipeline(texts, top_k=None, truncation=True)
    if task == "token-classification":
        return pipeline(
            texts, aggregation_strategy="simple", stride=min(longest // 4, 128)
        )
    if task == "zero-shot-classification":
        return pipeline(texts, case["labels"], multi_label=case.get("multi", False))
    filled = [
        pipeline(text.replace("_", pipeline.tokenizer.mask_token), top_k=3)
        for text in texts
    ]
    return [masks if isinstance(masks[0], list) else [masks] for masks in filled]


def plain(value: Any) -> Any:
    """Returns a result as JSON, in six digits."""
    text = json.dumps(value, default=lambda array: array.tolist())
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.6g}"))


def headed(name: str, head: str, **keys: Any) -> dict[str, Any]:
    return {CONFIG: {"architectures": [f"{CLASSES[name]}For{head}"]} | keys}


def tiny_cases() -> list[tuple[str, Case]]:
    cases: list[tuple[str, Case]] = []

    def add(
        name: str, task: str, texts: list[str], edits: dict[str, Any], **arguments: Any
    ) -> None:
        cases.append((name, {"task": task, "texts": texts, "edits": edits} | arguments))

    def classify(name: str, texts: list[str] = SHORT, **keys: Any) -> None:
        add(
            name,
            "text-classification",
            texts,
            headed(name, "SequenceClassification", **labels(name) | keys),
            query="who sat?",
        )

    def labels(name: str) -> dict[str, Any]:
        return (
            {"id2label": {"0": "O", "1": "B-CAT", "2": "I-CAT"}}
            if name == "distilbert"
            else {}
        )

    for name in CLASSES:
        classify(name, [*SHORT, LONG] if name in ("mpnet", "deberta-v3") else SHORT)
        add(
            name,
            "token-classification",
            [*SHORT, LONG, ""] if name == "bert" else SHORT,
            headed(name, "TokenClassification", **labels(name)),
        )
        add(
            name,
            "fill-mask",
            ["the _ sat on _ mat." if name == "bert" else "the _ sat."],
            headed(name, "MaskedLM"),
        )
    classify("bert", problem_type="multi_label_classification")
    classify("bert", problem_type="regression", id2label=None, num_labels=3)
    classify("deberta-v3", pos_att_type=["c2p"], pooler_hidden_act="tanh")
    thetas = {
        "full_attention": {"rope_type": "default", "rope_theta": 7.0},
        "sliding_attention": {"rope_type": "default"},
    }
    classify(
        "modernbert",
        rope_parameters=thetas,
        layer_types=["sliding_attention", "full_attention"],
        classifier_pooling="cls",
    )
    add(
        "bert",
        "text-classification",
        SHORT,
        {
            "tokenizer_config.json": {
                "model_input_names": ["input_ids", "attention_mask"]
            }
        },
        query="who sat?",
    )
    add("reranker", "text-classification", SHORT, {})
    add("bart", "text-classification", [*SHORT, LONG], {}, query="who sat?")
    inference = {
        "id2label": {"0": "Entailment", "1": "neutral", "2": "no"},
        "label2id": {"Entailment": 0, "neutral": 1, "no": 2},
    }
    for multi in (False, True):
        add(
            "bert",
            "zero-shot-classification",
            [SHORT[0], LONG],
            {CONFIG: inference},
            labels=["cat", "mat", "who"],
            multi=multi,
        )

    texts = [*SHORT, "", LONG]
    add("modules", "embed", texts, {})
    add("modules", "embed", SHORT, {MODEL: {"truncate_dim": 4}}, prompt="query")
    add("modules", "embed", SHORT, {POOLING: {"include_prompt": True}})
    add("old", "embed", ["The CAT [SEP] sat.", LONG], {})
    add("roberta", "embed", SHORT, {})
    add("reranker", "rerank", texts, {}, query="who sat?")
    add(
        "reranker",
        "rerank",
        SHORT,
        {
            MODEL: {
                "activation_fn": None,
                "prompts": {"a": "in: "},
                "default_prompt_name": "a",
            }
        },
        query="who sat?",
    )
    for keys in (
        {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"},
        {"sentence_transformers": {"activation_fn": "torch.nn.GELU"}},
    ):
        add(
            "reranker",
            "rerank",
            SHORT,
            {"modules.json": None, CONFIG: keys},
            query=LONG,
        )
    add("scorer", "rerank", SHORT, {}, query="who sat?")
    return cases


def edited(name: str, edits: dict[str, Any], scratch: str) -> str:
    """Returns a copy of a tiny model with new keys in its files. None deletes a file."""
    folder = Path(shutil.copytree(HERE / name, Path(scratch, "model")))
    for file, keys in edits.items():
        old = json.loads((folder / file).read_text())
        (folder / file).unlink()
        if keys is not None:
            (folder / file).write_text(json.dumps(old | keys))
    return str(folder)


def real_cases(name: str) -> list[Case]:
    config = hf.AutoConfig.from_pretrained(name)
    head = config.architectures[0]
    if "ms-marco" in name:
        return [
            {"task": "rerank", "texts": REAL, "query": "Who built the Eiffel Tower?"}
        ]
    if name.startswith(("sentence-transformers/", "intfloat/")):
        return [{"task": "embed", "texts": REAL}]
    if head.endswith("MaskedLM"):
        return [
            {
                "task": "fill-mask",
                "texts": [
                    "The capital of France is _.",
                    f"{STORY} {STORY} {STORY} It _ in _.",
                ],
            }
        ]
    if head.endswith("TokenClassification"):
        return [{"task": "token-classification", "texts": REAL}]
    cases: list[Case] = [{"task": "text-classification", "texts": REAL}]
    if "entailment" in config.label2id:
        cases.append(
            {
                "task": "zero-shot-classification",
                "texts": [REAL[0], STORY],
                "labels": ["travel", "cinema", "cooking"],
            }
        )
    return cases


def write(path: Path, answers: dict[str, list[Case]]) -> None:
    lines = [
        f'"{name}": [\n'
        + ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
        + "]"
        for name, cases in answers.items()
    ]
    path.write_text("{" + ",\n".join(lines) + "}\n")


def main() -> None:
    torch.set_num_threads(1)
    answers: dict[str, list[Case]] = {}
    for name in sys.argv[2:]:
        answers[name] = [
            case | {"want": plain(run(name, case))} for case in real_cases(name)
        ]
    for name, case in [] if answers else tiny_cases():
        with tempfile.TemporaryDirectory() as scratch:
            want = plain(run(edited(name, case["edits"], scratch), case))
        answers.setdefault(name, []).append(case | {"want": want})
    write(
        Path(sys.argv[1], "answers.json") if sys.argv[1:] else HERE / "tasks.json",
        answers,
    )


if __name__ == "__main__":
    main()
