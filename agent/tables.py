"""Text files and tables, however people saved them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice, starmap
from pathlib import Path

from msgspec import Struct

from .errors import BadInput
from .office import read_workbook

_SAMPLE_ROWS = 50


class Row(Struct):
    """`number` is the row's number in a spreadsheet; `cells` has one for each header."""

    number: int
    cells: list[str]


class Table(Struct):
    """`title` is whatever stood above the header. `sheet` is empty for a CSV file."""

    headers: list[str]
    rows: list[Row]
    title: str = ""
    sheet: str = ""


def read_text(path: Path) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, or of a page that names its encoding."""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path.name} cannot be read: {error.strerror}.") from error
    named = EncodingDetector.find_declared_encoding(data, is_html=True) or "iso-8859-1"
    legacy = "windows-1252" if named == "iso-8859-1" else named  # as browsers read it
    text = (data and UnicodeDammit(data, user_encodings=["utf-8", legacy]).unicode_markup) or ""
    if "\0" in text:
        raise BadInput(f"{path.name} is not a text file; save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_tables(path: Path, column: str | None = None) -> list[Table]:
    """The table of a CSV or TSV file, or one for each visible sheet of an XLSX workbook.

    Empty rows are left out. With `column`, the header is the first row that has that name, in any
    case; sheets without it are left out; and a row with more cells than the header, or a formula
    with no result, is an error.
    """
    wanted = column.casefold() if column else None
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        book, uncalculated = read_workbook(path)
        sheets = {name: _filled(starmap(_row, cells.items())) for name, cells in book.items()}
    else:
        sheets, uncalculated = {"": _delimited(path, wanted)}, {}
    tables = []
    for sheet, rows in sheets.items():
        if (at := _header_at(rows, wanted)) is not None:
            if column and sheet in uncalculated:
                raise BadInput(
                    f"{path.name}: Cell {uncalculated[sheet]} of {sheet} is a formula that was "
                    "never calculated; open the file in a spreadsheet and save it."
                )
            tables.append(_table(path, sheet, rows, at, strict=bool(column)))
    if column and not tables:
        raise BadInput(f'{path.name} has no header row with a column named "{column}".')
    return tables


def _table(path: Path, sheet: str, rows: list[Row], at: int, strict: bool) -> Table:
    headers = [cell.strip() for cell in rows[at].cells]
    body = rows[at + 1 :]
    for row in body:
        if len(row.cells) > len(headers) and strict and not sheet:
            raise BadInput(
                f"{path.name}: Row {row.number} has {len(row.cells)} cells but the header has "
                f"{len(headers)}; put quotes around a cell that holds the separator."
            )
        headers += [""] * (len(row.cells) - len(headers))
    for row in body:
        row.cells += [""] * (len(headers) - len(row.cells))
    title = " ".join(cell.strip() for row in rows[:at] for cell in row.cells if cell.strip())
    return Table(headers, body, title, sheet)


def _header_at(rows: list[Row], column: str | None) -> int | None:
    sample = rows[:_SAMPLE_ROWS]
    if column:
        names = ([cell.strip().casefold() for cell in row.cells] for row in sample)
        return next((at for at, cells in enumerate(names) if column in cells), None)
    if not sample:
        return None
    # A title has fewer cells than the table's rows; a header may leave its corner empty.
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    usual = max(widths, key=lambda width: (widths[width], width), default=1)
    for at, row in enumerate(sample):
        filled = sum(bool(cell.strip()) for cell in row.cells)
        wide = filled > usual * 2 / 3 or (len(row.cells) >= usual and filled >= usual / 2)
        if wide and not _is_title(sample[at : at + 3]):
            return at
    return 0


def _is_title(rows: list[Row]) -> bool:
    """Whether the first row is set off by an empty one from words that stand over numbers."""
    if (
        len(rows) < 3
        or rows[1].number != rows[2].number - 1
        or rows[0].number == rows[1].number - 1
    ):
        return False
    below, further = (any(map(str.isdigit, "".join(row.cells))) for row in rows[1:])
    return further and not below


def _row(number: int, cells: list[str]) -> Row:
    while cells and not cells[-1].strip():
        cells.pop()
    return Row(number, cells)


def _filled(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.cells]


def _delimited(path: Path, column: str | None) -> list[Row]:
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if declared := re.match(r'"?sep=(.)"?\n', text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text[:200_000], column)
    lines = list(io.StringIO(text))
    records = csv.reader(lines, delimiter=separator)
    rows, first = [], 0
    for number, cells in enumerate(records, 1):
        # A stray quote within a line loses nothing, but one that runs on swallows the next rows.
        if records.line_num > first + 1 and not _well_quoted(
            lines[first : records.line_num], separator
        ):
            raise BadInput(f"{path.name}: Row {number} opens a quote that is never closed.")
        first = records.line_num
        rows.append(_row(number, cells))
    return _filled(rows)


def _well_quoted(lines: list[str], separator: str) -> bool:
    try:
        return bool(list(csv.reader(lines, delimiter=separator, strict=True)))
    except csv.Error:
        return False


def _separator(sample: str, column: str | None) -> str:
    """The separator that gives the most rows as many cells as their header."""

    def fit(separator: str) -> tuple[bool, int, int]:
        records = list(islice(csv.reader(io.StringIO(sample), delimiter=separator), _SAMPLE_ROWS))
        rows = [row for n, cells in enumerate(records) if (row := _row(n, cells[:])).cells]
        at = _header_at(rows, column)
        if at is None or (width := len(records[rows[at].number])) < 2:
            return False, 0, 0
        agreeing = sum(len(records[row.number]) == width for row in rows[at:])
        # In a table of one column, the separator is missing from the header and from some rows.
        regular = len(rows[at:]) > 1 and agreeing > len(rows[at:]) * 0.75
        return bool(column) or at == 0 or regular, agreeing, width

    best = max("\t;,|", key=fit)
    return best if fit(best)[0] else "\0"  # one column, whose cells may hold any of them
