"""Reading cases from a table, JSON Lines, YAML or Python values."""

import difflib
import hashlib
import json
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from ..errors import BadInput
from ..tables import read_tables, read_text
from .checks import CHECKS, Check, CheckMaker

MAX_FILE_BYTES = 200_000_000
_FIELDS = ("question", "id", "user")
_UNREAD = ("notes", "tags", "category", "metadata")
_KNOWN = (*_FIELDS, *CHECKS)
_LIKE_EXPECTED = re.compile(r"expect|answer|reference|truth|ideal|gold|target")

Cases = str | os.PathLike[str] | Iterable[str | Mapping[str, Any]]
# Where a case stands, and its names and values. A name may repeat.
Entry = tuple[str, Iterable[tuple[str, Any]]]

log = logging.getLogger("ontoken.eval")


class Case(Struct, gc=False):
    id: str
    question: str
    user: str | None
    checks: tuple[Check, ...]
    place: str


class _Pairs(Struct):
    pairs: list[tuple[str, Any]]

    def items(self) -> list[tuple[str, Any]]:
        return self.pairs


def read_cases(given: Cases) -> list[Case]:
    """Every case, each with its own id. Any fault is a `BadInput` that says where it is."""
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        name, folder, entries = path.name, path.resolve().parent, _entries_in(path)
    else:
        name, folder = "The list", Path.cwd()
        entries = (_entry(f"Case {number}", each) for number, each in enumerate(given, 1))
    make_check, cases = CheckMaker(folder), []
    for place, pairs in entries:
        try:
            cases.append(_case(place, pairs, make_check))
        except BadInput as error:
            raise BadInput(f"{place}: {error}") from error.__cause__
    if not cases:
        raise BadInput(f"{name} has no cases.")
    _give_ids(cases)
    return cases


def _case(place: str, pairs: Iterable[tuple[str, Any]], make_check: CheckMaker) -> Case:
    fields: dict[str, str] = {}
    checks = []
    for written, value in pairs:
        if (name := _name(written)) in _UNREAD:
            continue
        if name not in _KNOWN:
            hint = f'Did you mean "{like}"? ' if (like := _resembled(name)) else ""
            raise BadInput(f'"{written}" is no check. {hint}The checks are {", ".join(CHECKS)}.')
        for each in value if isinstance(value, list | tuple) else [value]:
            if name == "python" and callable(each):
                checks.append(make_check(name, each))
            elif not (text := _text(name, each)):
                continue
            elif name in fields:
                raise BadInput(f"there is more than one {name}.")
            elif name in _FIELDS:
                fields[name] = text
            else:
                checks.append(make_check(name, text))
    if "question" not in fields:
        raise BadInput("there is no question.")
    question, user = fields["question"], fields.get("user")
    return Case(fields.get("id", ""), question, user, tuple(filter(None, checks)), place)


def _name(written: object) -> str:
    return sys.intern("_".join(str(written).casefold().replace("-", " ").split()))


def _resembled(name: str) -> str | None:
    close = difflib.get_close_matches(name, _KNOWN, n=1, cutoff=0.75)
    return close[0] if close else "expected" if _LIKE_EXPECTED.search(name) else None


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | int | float | None):
        raise BadInput(f"{name} must be text; put its value in quotes.")
    text = "" if value is None else str(value)
    if re.search("[\ud800-\udfff]", text):
        raise BadInput(f"{name} is not valid Unicode.")
    return text if name.endswith("regex") and text.strip() else text.strip()


def _give_ids(cases: list[Case]) -> None:
    """A missing id is made from the question, so that it survives sorting and new rows."""
    repeats: Counter[str] = Counter()
    places: dict[str, str] = {}
    for case in cases:
        if not case.id:
            stem = "q-" + hashlib.sha256(case.question.encode()).hexdigest()[:8]
            repeats[stem] += 1
            case.id = stem if repeats[stem] == 1 else f"{stem}-{repeats[stem]}"
        if first := places.get(case.id):
            raise BadInput(f'{first} and {case.place} both have the id "{case.id}".')
        places[case.id] = case.place


def _entry(place: str, value: object) -> Entry:
    if isinstance(value, str):
        return place, [("question", value)]
    if not isinstance(value, Mapping | _Pairs):
        raise BadInput(f'{place} is not a case: write it like {{"question": "…"}}.')
    return place, value.items()


def _entries_in(path: Path) -> Iterator[Entry]:
    if not path.exists() or path.is_dir():
        raise BadInput(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            return _json_lines(path)
        case ".yaml" | ".yml":
            return _yaml(path)
        case ".csv" | ".tsv" | ".txt" | ".xlsx" | ".xlsm" | "":
            return _table_rows(path)
    raise BadInput(f"{path.name} is of another kind: save cases as .csv, .xlsx, .jsonl or .yaml.")


def _table_rows(path: Path) -> Iterator[Entry]:
    for table in read_tables(path, "question"):
        where = f'{path.name}, sheet "{table.sheet}"' if table.sheet else path.name
        _check_columns(table.headers, where)
        names = [_name(header) for header in table.headers]
        table.rows.reverse()
        while table.rows:  # Each row is let go as it becomes a case.
            row = table.rows.pop()
            cells = zip(names, row.cells, strict=True)
            pairs = [(name, cell) for name, cell in cells if name in _KNOWN and cell.strip()]
            # Tables that were pasted together repeat their header.
            if any(_name(cell) != name for name, cell in pairs):
                yield f"Row {row.number} of {where}", pairs


def _check_columns(headers: list[str], where: str) -> None:
    """Refuse a column that may be meant as a check: left unread, it would pass every answer."""
    names = {_name(header): header for header in headers}
    for name, header in names.items():
        if not name or name in _KNOWN + _UNREAD:
            continue
        like = _resembled(name) or ("expected" if names.keys().isdisjoint(CHECKS) else None)
        if like in CHECKS and like not in names:
            raise BadInput(
                f'The column "{header}" of {where} is no check. Rename it to a check such as '
                f'"{like}", or to "notes" to leave it unread.'
            )
        log.warning('The column "%s" of %s is no check, and is not read.', header, where)


def _json_lines(path: Path) -> Iterator[Entry]:
    # Numbers stay as they were typed, so that 1.50 is not 1.5, and a repeated key keeps each value.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_Pairs)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        place = f"Line {number} of {path.name}"
        try:
            value = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise BadInput(f"{place} is not one whole JSON object: {cause}.") from None
        yield _entry(place, value)


def _yaml(path: Path) -> Iterator[Entry]:
    """Read as nodes, which keep their line, their repeated keys, and 007 or `no` as typed."""
    import yaml

    def values(node: yaml.Node) -> list[Any]:
        nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [each.value if isinstance(each, yaml.ScalarNode) else each for each in nodes]

    try:
        documents = list(yaml.compose_all(read_text(path), yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"Line {line} of {path.name} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{path.name} is not valid YAML: {error}.") from None
    for root in documents:
        if isinstance(root, yaml.MappingNode) and [key.value for key, _ in root.value] == ["cases"]:
            root = root.value[0][1]
        for node in root.value if isinstance(root, yaml.SequenceNode) else [root]:
            place = f"Line {node.start_mark.line + 1} of {path.name}"
            if isinstance(node, yaml.MappingNode):
                yield place, [(key.value, values(value)) for key, value in node.value]
            elif node.value:
                yield _entry(place, None if node is root else node.value)
