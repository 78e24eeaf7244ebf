"""Office files: whether one is safe to open, and the cells of a workbook as they were typed."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .errors import BadInput

MAX_UNPACKED_BYTES = 500_000_000

Cells = dict[int, list[str]]
"""A sheet's rows by number."""

# openpyxl's streaming mode tells neither of these, and its other mode needs 50 times the memory.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_NEVER_CALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>'
)


def check_office_file(path: Path) -> None:
    """Refuse a DOCX or XLSX file that is encrypted, is no such file, or unpacks to too much."""
    try:
        with path.open("rb") as file:
            if file.read(4) == b"\xd0\xcf\x11\xe0":
                raise BadInput(f"{path.name} is encrypted, or in the format of Office 2003.")
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
    except OSError as error:
        raise BadInput(f"{path.name} cannot be read: {error.strerror}.") from error
    except zipfile.BadZipFile as error:
        raise BadInput(f"{path.name} is damaged, or is not an Office file.") from error
    if size > MAX_UNPACKED_BYTES:
        raise BadInput(f"{path.name} is too large: over {MAX_UNPACKED_BYTES // 10**6} MB unpacked.")


def read_workbook(path: Path) -> tuple[dict[str, Cells], dict[str, str]]:
    """The visible sheets, and for each that has one, its first formula with no stored result."""
    from openpyxl.reader.excel import ExcelReader

    check_office_file(path)
    sheets, uncalculated = {}, {}
    try:
        # openpyxl warns of styles and extensions that it drops, which hold no text.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            reader: Any = ExcelReader(file, read_only=True, data_only=True)
            reader.read()
            parts = {sheet.name: part.target for sheet, part in reader.parser.find_sheets()}
            for sheet in reader.wb.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # other programs often record them wrongly
                    xml = reader.archive.read(parts[sheet.title])
                    sheets[sheet.title] = _cells(sheet.rows, _MERGED.findall(xml))
                    if formula := _NEVER_CALCULATED.search(xml):
                        uncalculated[sheet.title] = formula[1].decode()
    except Exception as error:
        raise BadInput(f"{path.name} is damaged, or is not a workbook ({error}).") from error
    return sheets, uncalculated


def _cells(rows: Iterable[Any], merged: list[tuple[bytes, bytes, bytes]]) -> Cells:
    """A cell that is merged down the rows counts for each of them that holds anything else."""
    from openpyxl.utils import column_index_from_string

    starting: dict[int, dict[int, int]] = {}
    for letters, top, bottom in merged:
        column = column_index_from_string(letters.decode()) - 1
        starting.setdefault(int(top), {})[column] = int(bottom)
    cells: Cells = {}
    spanning: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(rows, 1):
        shown = [_shown(cell) for cell in row]
        if not any(shown):
            continue
        spanning = {column: span for column, span in spanning.items() if span[1] >= number}
        for column, (text, _) in spanning.items():
            shown += [""] * (column + 1 - len(shown))
            shown[column] = text
        for column, bottom in starting.get(number, {}).items():
            spanning[column] = ("".join(shown[column : column + 1]), bottom)
        cells[number] = shown
    return cells


def _shown(cell: Any) -> str:
    """15%, 00123 and $1,200 rather than 0.15, 123 and 1200. Dates are ISO."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        return str(value)
    style = cell.number_format or ""
    if style.endswith("%"):
        return f"{value * 100:.15g}%"
    grouping = "," if "#,##" in style else ""
    text = format(value, grouping if isinstance(value, int) else f"{grouping}.15g")
    if (places := re.search(r"0\.(0+)", style)) and round(value, len(places[1])) == value:
        text = f"{value:{grouping}.{len(places[1])}f}"
    if currency := re.search(r"(?<!\[)[$€£¥]", style):
        return currency[0] + text
    return text.zfill(len(style)) if set(style) == {"0"} else text
