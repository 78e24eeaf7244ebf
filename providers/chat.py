"""The Chat Completions dialect: OpenAI's older API, Groq, and most other servers."""

import hashlib
import re
from typing import Any, Unpack

from msgspec.structs import replace

from .adapter import Adapter, Options, request_of
from .chat_reader import ChatReader
from .errors import BadRequest, UnknownProvider
from .prompt import joined, json_instruction, json_text, schema_format
from .reader import Deadlines
from .types import Message, Params
from .vendors import GENERIC, GROQ, OPENAI, PRESETS, address, vendor_at

_OPENAI_REASONER = re.compile(r"o\d|gpt-[5-9]")
_TOOLS_WITHOUT_REASONING = re.compile(r"gpt-(5\.6|6-sol|6-luna)")
# This dialect gives no sign of life while these models think.
_SILENT_THINKER = re.compile(r"(^|/)(o\d|gpt-[5-9]|gemini-(2\.5|[3-9])|grok-[4-9])")
_FOR_SILENT_THINKERS = Deadlines(first_token=Deadlines().thinking)
# A local server may load the model first, and holds a tool call back until it is whole.
_FOR_LOCAL_MODELS = Deadlines(first_token=180, silence=90)
# Gemini refuses a tool call without a signature, and takes this for one that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class _Chat(Adapter):
    path = "/chat/completions"
    reader = ChatReader

    def default_deadlines(self, params: Params) -> Deadlines:
        if self.vendor.local:
            return _FOR_LOCAL_MODELS
        effort = params.extra.get("reasoning_effort")
        if effort != "none" and (effort or _SILENT_THINKER.search(self.model)):
            return _FOR_SILENT_THINKERS
        return super().default_deadlines(params)

    def request_body(self, messages: list[Message], params: Params, stream: bool) -> dict[str, Any]:
        if params.extra.get("n") not in (None, 1):
            raise self._blame(BadRequest, "gives one answer a call, so `n` must be 1")
        reasoner = _OPENAI_REASONER.match(self.model)
        limit = OPENAI.max_tokens_field if reasoner else self.vendor.max_tokens_field
        no_reasoning = params.tools and _TOOLS_WITHOUT_REASONING.match(self.model)
        asks_for_usage = stream and self.vendor.asks_for_usage
        return request_of(
            params,
            model=self.model,
            messages=self._messages(messages, params),
            stream=stream or None,
            stream_options={"include_usage": True} if asks_for_usage else None,
            temperature=params.temperature,
            tools=[{"type": "function", "function": tool} for tool in params.tools] or None,
            response_format=self._format(params, stream),
            reasoning_effort="none" if no_reasoning else None,
            **{limit: params.max_tokens},
        )

    def _format(self, params: Params, stream: bool) -> dict[str, Any] | None:
        wanted, support = params.response_format, self.vendor.json_schema
        # Most servers refuse JSON mode beside tools, or force the grammar and never call one.
        if wanted is None or (params.tools and not self.vendor.json_with_tools):
            return None
        if wanted == "json" or support == "never" or (stream and support == "buffered"):
            return {"type": "json_object"}
        return {"type": "json_schema", "json_schema": schema_format(wanted)}

    def _messages(self, messages: list[Message], params: Params) -> list[dict[str, Any]]:
        sent: list[dict[str, Any]] = []
        for message in messages:
            role = message.role
            if self._is("mistral") and role == "user" and sent and sent[-1]["role"] == "tool":
                sent.append({"role": "assistant", "content": "(No answer was given.)"})
            entry: dict[str, Any] = {"role": role, "content": message.content}
            if role == "tool":
                entry["tool_call_id"] = self._call_id(message.tool_call_id or "")
            elif role == "assistant" and self._is("deepseek"):
                entry["reasoning_content"] = ""
            if message.tool_calls:
                entry |= self._tool_round(message)
            sent.append(entry)
        if instruction := json_instruction(params):
            if not sent or sent[0]["role"] != "system":
                sent.insert(0, {"role": "system", "content": ""})
            sent[0]["content"] = joined(sent[0]["content"], instruction)
        return sent

    def _tool_round(self, message: Message) -> dict[str, Any]:
        echo = message.echo or {}
        signatures = echo.get("signatures") or ({"0": _UNSIGNED} if self._is("gemini") else {})
        calls = []
        for place, call in enumerate(message.tool_calls):
            function = {"name": call.name, "arguments": json_text(call.arguments)}
            calls.append({"id": self._call_id(call.id), "type": "function", "function": function})
            if signature := signatures.get(str(place)):
                calls[-1]["extra_content"] = signature
        return {"tool_calls": calls, **echo.get("fields", {})}

    def _is(self, vendor: str) -> bool:
        return self.vendor.name == vendor

    def _call_id(self, call_id: str) -> str:
        if self._is("mistral"):  # It takes only nine letters or digits.
            return hashlib.sha256(call_id.encode()).hexdigest()[:9]
        return call_id


class OpenAICompatible(_Chat):
    """Any Chat Completions server.

    `preset` names a known vendor, whose variables supply the address and the key. With only a
    `base_url`, no key is needed and none is taken from the environment. With neither, it is the
    server at `OPENAI_BASE_URL`, or else OpenAI.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        preset: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        if preset is not None:
            if preset not in PRESETS:
                raise UnknownProvider(f"The preset {preset!r} is not one of {', '.join(PRESETS)}.")
            self.vendor = PRESETS[preset]
        elif base_url:
            self.vendor = replace(vendor_at(base_url), key_variable="")
        elif (vendor := vendor_at(url := address(OPENAI))) is OPENAI:
            self.vendor = vendor
        else:
            prices = OPENAI.price_list if vendor is GENERIC else vendor.price_list
            self.vendor = replace(vendor, key_variable=OPENAI.key_variable, price_list=prices)
            base_url = url
        super().__init__(model, base_url=base_url, api_key=api_key, **options)


class Groq(_Chat):
    """Groq, with the key in `GROQ_API_KEY`."""

    vendor = GROQ
