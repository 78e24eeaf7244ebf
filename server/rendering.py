"""The Jinja environment, which is our own so that a host app's settings cannot reach it."""

import json
import secrets
from typing import Any

import jinja2
import regex
from flask import url_for

from ..agent import Conversation, Reply
from . import assets
from .markdown import DIALECT, to_html

_INVISIBLE = regex.compile(r"[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]--[ \n]]", regex.V1)


def duration(ms: float) -> str:
    return f"{max(round(ms), 1)} ms" if ms < 999.5 else f"{ms / 1000:.1f} s"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def exactly(value: Any) -> str:
    """JSON with whatever cannot be seen spelled out, so that what is approved is what was read."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return _INVISIBLE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def as_markdown(conversation: Conversation, agent_name: str) -> str:
    parts = [f"# {conversation.title}"]
    for reply in conversation.turns:
        parts += ["## You", reply.message, f"## {agent_name}", reply.text, _sources(reply)]
        if reply.status != "completed":
            parts.append(f"*This answer is unfinished: {reply.status}.*")
        elif reply.finish_reason != "stop":
            parts.append(f"*This answer was cut short: {reply.finish_reason}.*")
    return "\n\n".join(filter(None, parts)) + "\n"


def _sources(reply: Reply) -> str:
    lines = {
        each.number: f"- [{each.number}] " + ", ".join(filter(None, [each.source, each.location]))
        for each in reply.citations
        if each.status != "unknown_source"
    }
    return "\n".join(lines[number] for number in sorted(lines))


templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(assets.FOLDER.parent),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
templates.filters |= {"duration": duration, "dollars": dollars, "exactly": exactly}
_globals: dict[str, Any] = {
    "url_for": url_for,
    "to_html": to_html,
    "dialect": DIALECT,
    "static_files": assets.files,
    "nonce": secrets.token_hex,
    "blank_reply": Reply("new", "new"),
}
templates.globals.update(_globals)
