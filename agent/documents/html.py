"""HTML, and DOCX once it is HTML, by way of Markdown."""

from collections.abc import Iterator

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from .passages import Section, markdown_sections, table_lines

_WIDEST_SPAN = 50


class _Converter(MarkdownConverter):
    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Markdown's own tables would lose merged cells, and any beyond the first row's width."""
        return "\n\n" + "\n".join(table_lines(_grid(el))) + "\n\n"


def html_sections(html: str) -> Iterator[Section]:
    # After <html>, XHTML or a bare address is not taken for a mistake and warned about.
    page = BeautifulSoup(f"<html>{html}", "lxml")
    title = page.title.get_text() if page.title else ""
    for unseen in page.select("title, script, style, template, noscript, nav, svg, [hidden]"):
        unseen.extract()
    converter = _Converter(
        heading_style="atx",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
    )
    for section in markdown_sections(converter.convert_soup(page)):
        section.context += f" {title}"
        yield section


def _grid(table: Tag) -> list[list[str]]:
    """A cell that spans rows stands in each of them; one that spans columns, in the first."""
    rows = [row for row in table.find_all(["caption", "tr"]) if row.find_parent("table") is table]
    grid: list[dict[int, str]] = [{} for _ in rows]
    for at, row in enumerate(rows):
        column = 0
        for cell in row.find_all(["td", "th"], recursive=False) or [row]:
            while column in grid[at]:
                column += 1
            for below in grid[at : at + _span(cell, "rowspan")]:
                below |= dict.fromkeys(range(column, column + _span(cell, "colspan")), "")
                below[column] = cell.get_text(" ", strip=True)
    return [[cells.get(n, "") for n in range(max(cells) + 1)] for cells in grid]


def _span(cell: Tag, name: str) -> int:
    span = str(cell.get(name, ""))[:4]
    return min(int(span) or 1, _WIDEST_SPAN) if span.isdecimal() else 1
