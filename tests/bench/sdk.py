"""CPU per token of `complete` with a callback, beside the vendors' own packages.

Prints one JSON line per dialect and workload: medians of alternating rounds, in microseconds.
"""

import json
import time
from statistics import median

import anthropic
import openai

from ontoken.providers import Anthropic, Message, OpenAI, OpenAICompatible, Params
from tests.support.upstream import serving

ROUNDS = 3
# name: tokens an answer, tokens a second (0 is all at once), calls a round
WORKLOADS = {"burst": (500, 0, 10), "paced": (200, 250, 1), "short": (20, 0, 50)}
QUESTION = [{"role": "user", "content": "Hi"}]


def ours(adapter, url):
    provider = adapter("m", base_url=url, api_key="x")
    return lambda emit: provider.complete(
        [Message("user", "Hi")], Params(), lambda delta: emit(delta.delta)
    )


def official_chat(url):
    client = openai.OpenAI(base_url=url, api_key="x")

    def call(emit):
        for chunk in client.chat.completions.create(model="m", messages=QUESTION, stream=True):
            if chunk.choices and chunk.choices[0].delta.content:
                emit(chunk.choices[0].delta.content)

    return call


def official_responses(url):
    client = openai.OpenAI(base_url=url, api_key="x")

    def call(emit):
        for event in client.responses.create(model="m", input=QUESTION, stream=True):
            if event.type == "response.output_text.delta":
                emit(event.delta)

    return call


def official_messages(url):
    client = anthropic.Anthropic(base_url=url, api_key="x")

    def call(emit):
        for event in client.messages.create(
            model="m", messages=QUESTION, max_tokens=999, stream=True
        ):
            if event.type == "content_block_delta":
                emit(event.delta.text)

    return call


DIALECTS = {
    "chat": (OpenAICompatible, official_chat, "/v1"),
    "responses": (OpenAI, official_responses, "/v1"),
    "messages": (Anthropic, official_messages, ""),
}


def cpu_per_token(call, tokens, calls):
    pieces = []
    began = time.process_time()
    for _ in range(calls):
        call(pieces.append)
    spent = time.process_time() - began
    assert "".join(pieces) == "".join(f"w{i} " for i in range(tokens)) * calls
    return spent / (tokens * calls) * 1e6


def main():
    with serving() as root:
        for dialect, (adapter, official, suffix) in DIALECTS.items():
            for workload, (tokens, rate, calls) in WORKLOADS.items():
                url = f"{root}/tokens={tokens},rate={rate}{suffix}"
                rivals = ours(adapter, url), official(url)
                for call in rivals:
                    cpu_per_token(call, tokens, 1)
                rounds = [[cpu_per_token(c, tokens, calls) for c in rivals] for _ in range(ROUNDS)]
                mine, theirs = map(median, zip(*rounds, strict=True))
                figures = {
                    "ontoken_us": round(mine, 1),
                    "official_us": round(theirs, 1),
                    "ratio": round(mine / theirs, 3),
                }
                print(json.dumps({"dialect": dialect, "workload": workload, **figures}), flush=True)


if __name__ == "__main__":
    main()
