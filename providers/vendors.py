"""Where each vendor lives, how it is paid, and where it departs from the common dialect."""

import os
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from .errors import BadSetting, MissingKey


class Vendor(Struct, frozen=True):
    """`NAME_BASE_URL` overrides `base_url`, as does `host_variable`, which may omit `path`."""

    name: str
    base_url: str = ""
    key_variable: str = ""
    price_list: str = ""
    host_variable: str = ""
    path: str = ""
    key_header: str = "Authorization"
    needs_key: bool = True
    local: bool = False
    max_tokens_field: str = "max_tokens"
    asks_for_usage: bool = True
    json_schema: Literal["always", "buffered", "never"] = "always"
    json_with_tools: bool = False


_COMPLETION = "max_completion_tokens"
GENERIC = Vendor("openai-chat", needs_key=False)
OPENAI = Vendor(
    "openai",
    "https://api.openai.com/v1",
    "OPENAI_API_KEY",
    "openai",
    max_tokens_field=_COMPLETION,
    json_with_tools=True,
)
ANTHROPIC = Vendor(
    "anthropic",
    "https://api.anthropic.com",
    "ANTHROPIC_API_KEY",
    "anthropic",
    key_header="x-api-key",
)
GROQ = Vendor(
    "groq",
    "https://api.groq.com/openai/v1",
    "GROQ_API_KEY",
    "groq",
    host_variable="GROQ_BASE_URL",
    path="/openai/v1",
    max_tokens_field=_COMPLETION,
    json_schema="buffered",
)
_PRESETS = (
    Vendor(
        "ollama",
        "http://localhost:11434/v1",
        "OLLAMA_API_KEY",
        host_variable="OLLAMA_HOST",
        path="/v1",
        needs_key=False,
        local=True,
    ),
    Vendor("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter"),
    Vendor(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "google",
    ),
    Vendor(
        "mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral", asks_for_usage=False
    ),
    Vendor(
        "deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek", json_schema="never"
    ),
    Vendor("together", "https://api.together.xyz/v1", "TOGETHER_API_KEY", "together"),
    Vendor(
        "azure",
        key_variable="AZURE_OPENAI_API_KEY",
        price_list="azure",
        host_variable="AZURE_OPENAI_ENDPOINT",
        path="/openai/v1",
        key_header="api-key",
        max_tokens_field=_COMPLETION,
        json_with_tools=True,
    ),
)
PRESETS = {vendor.name: vendor for vendor in _PRESETS}


def vendor_at(url: str) -> Vendor:
    """The vendor whose quirks an address has."""
    known = (vendor for vendor in (OPENAI, GROQ, *_PRESETS) if vendor.base_url)
    return next((v for v in known if f"{url}/".startswith(f"{v.base_url}/")), GENERIC)


def setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def address(vendor: Vendor) -> str:
    """The vendor's base URL, as the environment has it."""
    if host := setting(vendor.host_variable).rstrip("/"):
        if "://" not in host and vendor.local:
            host = f"http://{host}" if ":" in host else f"http://{host}:11434"
        return host if host.endswith("/v1") or "?" in host else host + vendor.path
    if url := setting(f"{vendor.name.upper()}_BASE_URL") or vendor.base_url:
        return url
    raise BadSetting(f"Set {vendor.host_variable} to the address of your {vendor.name} resource.")


def endpoint(base_url: str, path: str, name: str) -> str:
    try:
        parts = urlsplit(base_url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(path=parts.path.rstrip("/") + path).geturl()
    except ValueError:
        pass
    raise BadSetting(f"The base URL of {name} must look like https://host/path.")


def api_key_for(vendor: Vendor, given: str | None, required: bool) -> str:
    key = setting(vendor.key_variable) if given is None else given.strip()
    if required and not key:
        raise MissingKey(f"Set {vendor.key_variable} to use {vendor.name} models.")
    if not (key.isascii() and key.isprintable()):
        where = vendor.key_variable if given is None else "api_key"
        raise BadSetting(f"The key in {where} holds a line break or a character that no key has.")
    return key
