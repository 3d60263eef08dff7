"""Records what transformers makes of the templates in cases.txt and chats/, given values.json.

A line of cases.txt is a template, in which ⏎, ␍ and ⇥ stand for a line feed, a carriage return and a tab.
One that starts with ## names a topic. The answer is null where Python raises an error.
"""

import datetime
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from transformers.utils import chat_template_utils

HERE = Path(__file__).parent
NOW = datetime.datetime(2025, 3, 7, 15, 4, 5, tzinfo=datetime.UTC)


def templates() -> Iterator[tuple[str, str]]:
    topic = ""
    for line in (HERE / "cases.txt").read_text().removesuffix("\n").split("\n"):
        if line.startswith("## "):
            topic = line[3:]
        else:
            yield topic, line.translate(str.maketrans("⏎␍⇥", "\n\r\t"))
    for path in sorted(HERE.glob("chats/*.jinja")):
        yield "chats", "{% set tools = none %}" + path.read_text()
        yield "chats", "{% set messages = messages + calls %}" + path.read_text()


def render(template: str, values: dict[str, Any]) -> str | None:
    try:
        return str(chat_template_utils._compile_jinja_template(template).render(values))
    except Exception:  # noqa: BLE001
        return None


def main() -> None:
    values = json.loads((HERE / "values.json").read_text())
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW)):
        answers = [json.dumps([topic, render(template, values)], ensure_ascii=False) for topic, template in templates()]
    (HERE / "answers.json").write_text("[\n" + ",\n".join(answers) + "\n]\n")


if __name__ == "__main__":
    main()
