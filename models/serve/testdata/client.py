"""Calls every endpoint of a server with OpenAI's own client, which checks each answer against its types.

Usage: client.py BASE_URL KEY SOUND
"""

import sys
from pathlib import Path
from typing import Any, Literal

import openai
import pydantic
from openai.types.chat import ChatCompletionMessageParam

url, key, sound = sys.argv[1], sys.argv[2], Path(sys.argv[3])
client = openai.OpenAI(
    base_url=url, api_key=key, max_retries=0, _strict_response_validation=True
)
lenient = openai.OpenAI(
    base_url=url, api_key=key, max_retries=0
)  # for where OpenAI's own answers do not fit those types
messages: list[ChatCompletionMessageParam] = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
]


class Lamp(pydantic.BaseModel):
    on: bool
    colour: Literal["red", "green"]


def chat() -> None:
    request: dict[str, Any] = {
        "model": "chat",
        "messages": messages,
        "seed": 1,
        "n": 2,
        "max_tokens": 8,
        "logprobs": True,
        "top_logprobs": 2,
    }
    whole = client.chat.completions.create(**request)
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        for _ in stream:
            pass
        streamed = stream.current_completion_snapshot
    assert streamed.usage and streamed.usage.total_tokens == whole.usage.total_tokens
    for a, b in zip(whole.choices, streamed.choices, strict=True):
        assert (a.message.content, a.finish_reason) == (
            b.message.content,
            b.finish_reason,
        )
        assert b.logprobs and b.logprobs.content
        assert [t.bytes for t in a.logprobs.content] == [
            t.bytes for t in b.logprobs.content
        ], (a, b)

    parsed = client.chat.completions.parse(
        model="chat", messages=messages, response_format=Lamp, seed=1
    )
    assert isinstance(parsed.choices[0].message.parsed, Lamp)


def tools() -> None:
    request: dict[str, Any] = {
        "model": "chat",
        "tools": [openai.pydantic_function_tool(Lamp)],
        "seed": 1,
        "parallel_tool_calls": False,
    }
    with client.chat.completions.stream(
        **request, messages=messages, tool_choice="required"
    ) as stream:
        choice = stream.get_final_completion().choices[0]
    assert choice.finish_reason == "tool_calls" and choice.message.tool_calls
    [call] = choice.message.tool_calls
    assert isinstance(call.function.parsed_arguments, Lamp)
    later: list[Any] = [
        *messages,
        choice.message,
        {"role": "tool", "tool_call_id": call.id, "content": "done"},
    ]
    assert (
        client.chat.completions.create(
            **request, messages=later, tool_choice="none", max_tokens=4
        )
        .choices[0]
        .message.content
    )


def complete() -> None:
    whole = client.completions.create(
        model="chat", prompt=["Once", "Twice"], seed=1, logprobs=1
    )
    parts = lenient.completions.create(
        model="chat", prompt="Twice", seed=1, stream=True
    )
    assert (
        "".join(part.choices[0].text for part in parts) == whole.choices[1].text != ""
    )


def embed() -> None:
    plain = client.embeddings.create(
        model="owner/embed", input=["a cat", "a dog"], encoding_format="float"
    )
    packed = lenient.embeddings.create(
        model="owner/embed", input=["a cat", "a dog"]
    )  # which asks for base64
    assert all(
        abs(a - b) < 1e-6
        for a, b in zip(plain.data[1].embedding, packed.data[1].embedding, strict=True)
    )
    ranked: Any = client.post(
        "/rerank",
        cast_to=object,
        body={"model": "rerank", "query": "cat", "documents": ["a cat", "a dog"]},
    )
    assert sorted(result["index"] for result in ranked["results"]) == [0, 1]


def transcribe() -> None:
    create = lenient.audio.transcriptions.create
    text = client.audio.transcriptions.create(model="whisper", file=sound).text
    assert (
        text
        and create(model="whisper", file=sound, response_format="text") == text + "\n"
    )
    assert " --> " in create(model="whisper", file=sound, response_format="srt")
    assert create(model="whisper", file=sound, response_format="vtt").startswith(
        "WEBVTT\n"
    )
    *_, done = client.audio.transcriptions.create(
        model="whisper", file=sound, stream=True
    )
    assert done.type == "transcript.text.done" and done.text == text
    verbose = client.audio.transcriptions.create(
        model="whisper",
        file=sound,
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
        temperature=0,
    )
    assert verbose.words and verbose.segments and verbose.duration > 1


def refusals() -> None:
    try:
        client.chat.completions.create(
            model="chat", messages=messages, reasoning_effort="high"
        )
        raise AssertionError("a parameter was passed over")
    except openai.BadRequestError as error:
        assert error.param == "reasoning_effort"
    try:
        client.with_options(api_key="wrong").models.list()
        raise AssertionError("a wrong key was taken")
    except openai.AuthenticationError as error:
        assert error.code == "invalid_api_key"


assert client.models.retrieve("owner/embed").id in [
    model.id for model in client.models.list()
]
for part in chat, tools, complete, embed, transcribe, refusals:
    part()
print("ok")
