"""A model's Markdown as safe HTML. The page's script streams with the same `DIALECT`."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.normalize_url import normalizeLink
from markdown_it.common.utils import escapeHtml
from markdown_it.token import Token
from markupsafe import Markup

from ..agent.markers import find_markers
from ..agent.reply import Citation

_CODE = (
    '<div class="code" data-language="{info}"><button type="button" class="icon" data-copy="code" '
    'aria-label="Copy code" title="Copy code"><svg aria-hidden="true"><use href="#copy"></use>'
    '</svg></button><pre tabindex="0"><code>{content}</code></pre></div>\n'
)
DIALECT: dict[str, Any] = {
    "options": {"html": False, "breaks": True, "linkify": True, "maxNesting": 20},
    # An image is a request that the reader did not make, and `[1]: URL` would forge a citation.
    "disabled": ["image", "reference"],
    "links": "^(https?://|mailto:)",
    # Cells align by class, since the content security policy forbids style attributes.
    "html": {
        "fence": _CODE,
        "code_block": _CODE,
        "link_open": '<a href="{href}" target="_blank" rel="noopener noreferrer">',
        "table_open": '<div class="table" tabindex="0"><table>\n',
        "table_close": "</table></div>\n",
        "th_open": '<th class="{style}">',
        "td_open": '<td class="{style}">',
    },
}

# Each citation marker carries its index through the parser, between two noncharacters.
_TAG = re.compile("\ufdd0[0-9]+\ufdd1")
_TAGGED_MARKER = re.compile("[\\[【]\ufdd0([0-9]+)\ufdd1[^\\]】]*[\\]】]")

DrawMarker = Callable[[str, list[tuple[int, Citation]]], str]


def to_html(text: str, citations: Sequence[Citation], draw_marker: DrawMarker) -> Markup:
    """`draw_marker` is given a marker's text, and its citations with their places in the list."""
    cited: dict[int, list[tuple[int, Citation]]] = {}
    for place, citation in enumerate(citations):
        cited.setdefault(citation.start, []).append((place, citation))
    text = text.replace("\ufdd0", "\ufffd")
    pieces, drawn, position = [], [], 0
    for index, marker in enumerate(find_markers(text)):
        pieces += [text[position : marker.start + 1], f"\ufdd0{index}\ufdd1"]
        drawn.append(draw_marker(text[marker.start : marker.end], cited.get(marker.start, [])))
        position = marker.start + 1
    html = _parser.render("".join(pieces) + text[position:], {"markers": drawn})
    return Markup(_TAG.sub("", html))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(DIALECT["links"], url, re.IGNORECASE))

    def normalizeLink(self, url: str) -> str:
        return normalizeLink(_TAG.sub("", url))

    def normalizeLinkText(self, link: str) -> str:
        """Decoding an address must not spell out one of our tags."""
        decoded = super().normalizeLinkText(link)
        return decoded if decoded.count("\ufdd0") == link.count("\ufdd0") else link


def _text(_: object, tokens: Sequence[Token], index: int, options: object, env: Any) -> str:
    escaped = escapeHtml(tokens[index].content)
    return _TAGGED_MARKER.sub(lambda found: env["markers"][int(found[1])], escaped)


def _from_dialect(_: object, tokens: Sequence[Token], index: int, *unused: object) -> str:
    token = tokens[index]
    values = {"info": token.info.strip(), "content": token.content, **token.attrs}
    template = DIALECT["html"][token.type]
    return re.sub(r"{(\w+)}", lambda name: escapeHtml(str(values.get(name[1], ""))), template)


def _new_parser() -> MarkdownIt:
    parser: Any = _Parser("js-default", DIALECT["options"]).disable(DIALECT["disabled"])
    parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # Not "returns.md".
    parser.add_render_rule("text", _text)
    for kind in DIALECT["html"]:
        parser.add_render_rule(kind, _from_dialect)
    return parser


_parser = _new_parser()
