"""The JSON fields that come with an answer: asking for them, and reading them."""

import json
from typing import Any

FOLLOW_UPS = '"follow_ups": [up to three short questions the user might ask next]'

# Models put raw newlines in strings.
_DECODER = json.JSONDecoder(strict=False)


def compact(schema: dict[str, Any]) -> str:
    return json.dumps(schema, ensure_ascii=False, separators=(",", ":"))


def valid_unicode(text: str) -> str:
    """Join surrogate pairs, and replace lone halves, which nothing can store or send."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def leading_object(text: str) -> tuple[dict[str, Any] | None, int]:
    """The JSON object that `text` starts with and where it ends, or `(None, 0)`."""
    try:
        value, end = _DECODER.raw_decode(text)
        value = json.loads(valid_unicode(json.dumps(value, ensure_ascii=False)))
    except ValueError, RecursionError:
        return None, 0
    return (value, end) if isinstance(value, dict) else (None, 0)
