"""A Chat Completions request, and what of it an agent can honour."""

from typing import Any, Literal

import pydantic
from msgspec.structs import replace

from ..agent import BadInput
from ..agent.citations import without_markers
from ..providers import Message, Params

# These cannot change the answer, whatever their value.
HARMLESS = {
    "model",
    "user",
    "safety_identifier",
    "metadata",
    "store",
    "service_tier",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_retention",
    "parallel_tool_calls",
}
# These cannot change it at the values that many clients send unasked.
NEUTRAL: dict[str, list[Any]] = {
    "n": [1],
    "top_p": [1],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "logit_bias": [{}],
    "logprobs": [False],
    "top_logprobs": [0],
    "stop": [[], ""],
    "tools": [[]],
    "functions": [[]],
    "tool_choice": ["auto", "none"],
    "function_call": ["auto", "none"],
    "modalities": [["text"]],
    "response_format": [{"type": "text"}],
}


class Unsupported(BadInput):
    code = "unsupported_parameter"

    def __init__(self, param: str, what: str = "", remedy: str = "leave it out") -> None:
        super().__init__(f"This agent cannot honour {what or repr(param)}: {remedy}.")
        self.param = param


class _Part(pydantic.BaseModel, strict=True):
    type: str
    text: str = ""


class _Message(pydantic.BaseModel, strict=True):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[_Part] = []
    name: str | None = None
    tool_calls: Any = None
    function_call: Any = None

    @pydantic.field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: object) -> object:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content or []

    def plain(self) -> Message:
        if self.role in ("tool", "function") or self.tool_calls or self.function_call:
            raise Unsupported("messages", "tool calls in the messages", "it runs its own tools")
        if any(part.type != "text" for part in self.content):
            raise Unsupported("messages", "content other than text", "send text alone")
        text = "\n".join(part.text for part in self.content)
        if self.role == "assistant":
            return Message("assistant", without_markers(text))
        if self.role == "user":
            return Message("user", f"{self.name}: {text}" if self.name and text.strip() else text)
        return Message("system", text)


class _StreamOptions(pydantic.BaseModel, strict=True):
    include_usage: bool | None = None


class ChatRequest(pydantic.BaseModel, strict=True, extra="allow"):
    messages: list[_Message]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    temperature: float | None = pydantic.Field(None, ge=0, le=2)
    max_tokens: pydantic.PositiveInt | None = None
    max_completion_tokens: pydantic.PositiveInt | None = None

    def details(self, params: Params) -> dict[str, Any]:
        """The arguments of `Agent.start`. `params` are the agent's own."""
        for name, value in (self.model_extra or {}).items():
            if not (value is None or name in HARMLESS or value in NEUTRAL.get(name, [])):
                raise Unsupported(name[:100])
        messages = [message.plain() for message in self.messages]
        talk = [message for message in messages if message.role != "system"]
        if not talk or talk[-1].role != "user":
            raise BadInput("The last message must be the user's.")
        limits = filter(None, [params.max_tokens, self.max_tokens, self.max_completion_tokens])
        temperature = params.temperature if self.temperature is None else self.temperature
        return {
            "message": talk[-1].content,
            "history": [message for message in talk[:-1] if message.content.strip()],
            "instructions": "\n\n".join(each.content for each in messages if each.role == "system"),
            "params": replace(
                params, temperature=temperature, max_tokens=min(limits, default=None)
            ),
        }
