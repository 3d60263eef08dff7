"""Records what the pipeline for questions gives, for the tiny models and a real one.

transformers 5 has no such pipeline, so this needs 4.57. Run it from the top folder:

    python -m models.text.testdata.record_questions
"""

import tempfile
from typing import Any

import torch
import transformers as hf

from models.text.testdata.record_tasks import (
    CLASSES,
    HERE,
    LONG,
    SHORT,
    STORY,
    Case,
    edited,
    headed,
    plain,
    write,
)

SQUAD = "distilbert/distilbert-base-cased-distilled-squad"


def answered(case: Case, model: str, tokenizer: Any) -> Case:
    make: Any = hf.pipeline
    pipeline = make("question-answering", model, tokenizer=tokenizer)
    want = [pipeline(question=case["query"], context=text) for text in case["texts"]]
    return {"task": "question-answering", **case, "want": plain(want)}


def main() -> None:
    torch.set_num_threads(1)
    answers = {}
    for name in CLASSES:
        typed = (
            ["token_type_ids"] if name in ("bert", "deberta-v2", "deberta-v3") else []
        )
        tokenizer = hf.PreTrainedTokenizerFast(
            tokenizer_file=str(HERE / name / "tokenizer.json"),
            model_max_length=64,
            model_input_names=["input_ids", "attention_mask", *typed],
            cls_token="[CLS]" if typed or name == "distilbert" else "<s>",
        )
        edits = headed(name, "QuestionAnswering", id2label={"0": "start", "1": "end"})
        case = {
            "query": "who sat?",
            "texts": [*SHORT, LONG] if name in ("bert", "roberta") else SHORT,
            "edits": edits,
        }
        with tempfile.TemporaryDirectory() as scratch:
            answers[name] = [answered(case, edited(name, edits, scratch), tokenizer)]
    write(HERE / "questions.json", answers)

    filler = "Nothing much happened on that day, or on the next one either. " * 35
    texts = [STORY, filler + STORY + " " + filler, "Paris"]
    cases = [
        {"query": query, "texts": texts}
        for query in ("Who flew to Berlin?", "When was the tower finished?")
    ]
    write(
        HERE / "squad.json", {SQUAD: [answered(case, SQUAD, SQUAD) for case in cases]}
    )


if __name__ == "__main__":
    main()
