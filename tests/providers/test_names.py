"""Models by name, their keys, addresses and prices."""

import subprocess
import sys

import pytest

from ontoken.providers import (
    BadKey,
    BadSetting,
    Fallback,
    MissingKey,
    OpenAICompatible,
    Params,
    Price,
    Quote,
    Stub,
    UnknownProvider,
    resolve,
)
from tests.providers.mock import CHAT, HI, KEY, MESSAGES, RESPONSES, reply

V1 = "/v1/chat/completions"
AZURE = "AZURE_OPENAI"


@pytest.mark.parametrize(
    ("prefix", "key", "address", "suffix", "target", "header"),
    [
        ("openai", "OPENAI", "OPENAI_BASE_URL", "/v1/", "/v1/responses", "authorization"),
        ("openai-chat", "OPENAI", "OPENAI_BASE_URL", "/v1?v=1", V1 + "?v=1", "authorization"),
        ("anthropic", "ANTHROPIC", "ANTHROPIC_BASE_URL", "", "/v1/messages", "x-api-key"),
        ("groq", "GROQ", "GROQ_BASE_URL", "", "/openai" + V1, "authorization"),
        ("groq", "GROQ", "GROQ_BASE_URL", "/v1", V1, "authorization"),
        ("ollama", "OLLAMA", "OLLAMA_HOST", "", V1, "authorization"),
        ("azure", AZURE, f"{AZURE}_ENDPOINT", "/", "/openai" + V1, "api-key"),
        *(
            (name, name.upper(), f"{name.upper()}_BASE_URL", "/v1", V1, "authorization")
            for name in ("openrouter", "gemini", "mistral", "deepseek", "together")
        ),
    ],
)
def test_the_vendors_variables(mock, monkeypatch, prefix, key, address, suffix, target, header):
    server = mock(reply({}, 401))
    monkeypatch.setenv(f"{key}_API_KEY", f"{KEY}\n")
    monkeypatch.setenv(address, server.url + suffix)
    with pytest.raises(BadKey, match=f"{key}_API_KEY"):
        resolve(f"{prefix}:org/m:7b").complete(HI, Params())
    (request,) = server.requests
    assert (request.target, request.body["model"]) == (target, "org/m:7b")
    assert request.headers[header].removeprefix("Bearer ") == KEY


def test_a_base_url_never_gets_the_openai_key(mock, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = mock(reply(CHAT.wire.whole("Hi", 1)))
    OpenAICompatible("m", base_url=server.url, headers={"X-Team": "a"}).complete(HI, Params())
    assert "authorization" not in server.requests[0].headers
    assert server.requests[0].headers["x-team"] == "a"


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("groq:m", MissingKey, "GROQ_API_KEY"),
        ("openai-chat:m", MissingKey, "OPENAI_API_KEY"),
        ("stub, anthropic:m", MissingKey, "ANTHROPIC_API_KEY"),
        ("gpt-4", UnknownProvider, "openai:MODEL.*ollama:MODEL.*quote"),
        ("", UnknownProvider, "anthropic"),
        ("groq:", UnknownProvider, "groq:MODEL"),
        (42, UnknownProvider, "complete"),
    ],
)
def test_a_bad_name_is_explained(name, kind, words):
    with pytest.raises(kind, match=words):
        resolve(name)


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8000"},
        {"base_url": "http://127.0.0.1:port"},
        {"api_key": f"{KEY}\nmore"},
        {"api_key": f"“{KEY}”"},
        {"headers": {"X-Key": f"{KEY}\n"}},
        {"headers": {"X-Key": f"“{KEY}”"}},
        {"price": (-1, 2)},
        {"price": 3},
    ],
)
def test_bad_settings_are_refused_at_once(options):
    with pytest.raises(BadSetting) as caught:
        OpenAICompatible("m", **{"base_url": "http://127.0.0.1", **options})
    assert KEY not in str(caught.value)


def test_names_lists_and_providers():
    stub, chain = Stub(), resolve("ollama:m, stub,quote,")
    assert resolve(stub) is stub
    assert [type(provider) for provider in chain.providers] == [OpenAICompatible, Stub, Quote]
    assert Fallback("ollama:m,stub", hedge_after=1).model == "m, stub"


def test_cost_counts_cached_tokens(mock):
    usage = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 1000}
    url = mock(reply(MESSAGES.wire.whole("Hi", 1) | {"usage": usage})).url

    def cost(model, **options):
        completion = MESSAGES.at(url, model, **options).complete(HI, Params())
        assert (completion.tokens_in, completion.metadata["cached_tokens"]) == (1100, 1000)
        return completion.metadata["cost_usd"]

    assert cost("claude-haiku-4-5") == pytest.approx((100 * 1 + 1000 * 0.1 + 10 * 5) / 1e6)
    assert cost("private") is None
    assert cost("private", price=(2, 10)) == pytest.approx(2300 / 1e6)
    assert cost("claude-haiku-4-5", price=Price(2, 10, 1)) == pytest.approx(1300 / 1e6)


def test_a_private_server_has_no_list_price(upstream):
    url = f"{upstream}/tokens=1"
    assert RESPONSES.at(url, "gpt-4.1-mini").complete(HI, Params()).metadata["cost_usd"] > 0
    assert CHAT.at(url, "gpt-4.1-mini").complete(HI, Params()).metadata["cost_usd"] is None


def test_the_price_list_loads_after_the_first_token(upstream):
    script = f"""
import sys
from ontoken.providers import *
model = OpenAI("gpt-4.1-mini", base_url="{upstream}/tokens=1/v1")
model.complete([Message("user", "Hi")], Params(), lambda d: print("genai_prices" in sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]
