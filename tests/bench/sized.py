"""The agent that the wide benchmark times: FEATURE at SCALE times its usual size."""

import json
import os

from ontoken.agent import Agent, Documents, Redact, Tidy
from ontoken.providers import Fallback, OpenAICompatible, Stub, ToolCall

QUESTION = "When does parcel 17 of depot 3 leave?"


def look_up(number: int):
    return {"number": number, "notes": "packed and ready " * 50}


def build(feature, scale, address, folder):
    def vendor(script):
        return OpenAICompatible("m", base_url=f"{address}/{script}/v1")

    def use_tools(messages, params):
        calls = [ToolCall("", "look_up", {"number": number}) for number in range(3 * scale)]
        return calls if messages[-1].role == "user" else "It is packed and ready [1]."

    tokens = 1000 * scale
    envelope = json.dumps({"kind": "answer", "text": 'He said "é".\n ' * (tokens // 3)})
    redact = Redact(r"\d{3}-\d{2}-\d{4}", r"[\w.]+@[\w.]+")
    broken = f"tokens={tokens},cut={tokens // 2}"
    return {
        "answer": lambda: Agent(vendor(f"tokens={tokens}")),
        "history": lambda: Agent(vendor("tokens=50")),
        "conversations": lambda: Agent(vendor("tokens=50")),
        "documents": lambda: Agent(documents=Documents(folder)),
        "tools": lambda: Agent(Stub(use_tools), tools=[look_up]),
        "envelope": lambda: Agent(Stub(envelope), reply_format="envelope"),
        "transforms": lambda: Agent(vendor(f"tokens={tokens}"), transforms=[Tidy, redact]),
        "failover": lambda: Agent(
            Fallback(vendor(broken), vendor(f"tokens={tokens}"), rest_after=10**6)
        ),
    }[feature]()


if "SIZED" in os.environ:
    agent = build(*json.loads(os.environ["SIZED"]))
