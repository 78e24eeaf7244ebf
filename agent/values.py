"""Numbers, dates, times and ids by value, however they are written."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from msgspec import Struct

from ..providers.words import ID_WORD, ids

Reading = tuple[str, object]


class Value(Struct, frozen=True):
    """One value in a text. Values of one `kind` could be mistaken for each other.

    `means` has each way to read it: 01/02/2024 has two. It is borne out by a value that `offers`
    one of them. A full date also offers its year, and "30 days" a bare 30.
    """

    kind: str
    means: frozenset[Reading]
    offers: frozenset[Reading]


def _counted(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + place * step for place, word in enumerate(words.split())}


_MONTHS = _counted("jan feb mar apr may jun jul aug sep oct nov dec", 1)
_SMALL = (
    _counted("zero one two three four five six seven eight nine ten eleven twelve thirteen", 0)
    | _counted("fourteen fifteen sixteen seventeen eighteen nineteen", 14)
    | _counted("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    | _counted("first second third fourth fifth sixth seventh eighth ninth tenth", 1)
    | _counted("零 一 二 三 四 五 六 七 八 九", 0)
    | {"两": 2}
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12, "k": 10**3, "bn": 10**9}
_SCALES |= {"十": 10, "百": 100, "千": 10**3, "万": 10**4, "亿": 10**8}
# As often a figure of speech as a count, so these bear a number out but need no bearing out.
_LOOSE = {"one", "first", "second", "一", "十", "百", "千", "万", "零"}
_UNITS = {
    "minute": ("span", 1),
    "hour": ("span", 60),
    "day": ("span", 1440),
    "天": ("span", 1440),
    "week": ("span", 10_080),
    "month": ("span", 43_800),
    "year": ("span", 525_600),
    "%": ("share", 1),
    "percent": ("share", 1),
    "per cent": ("share", 1),
}
_MONEY = {"$": "$", "dollar": "$", "usd": "$", "€": "€", "euro": "€", "eur": "€", "£": "£"}

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May|MAY)|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<d>[0-3]?\d)(?:st|nd|rd|th)?(?![.,]?\d)\b"
_DATES = [
    re.compile(rf"(?<![a-z\d.-]){pattern}(?!\d)", re.IGNORECASE)
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>[01]?\d)[-/.](?P<d>[0-3]?\d)T?",
        r"(?P<either>[0-3]?\d)[/.-](?P<other>[0-3]?\d)[/.-](?P<y>\d{4})",
        r"(?:(?P<y>\d{4}) ?年 ?)?(?P<m>[01]?\d) ?月(?: ?(?P<d>[0-3]?\d) ?[日号])?",
        rf"{_DAY}(?: of |[ -])(?P<m>{_MONTH})(?:,?[ -](?P<y>\d{{4}}))?",
        rf"(?P<m>{_MONTH}) {_DAY}(?:,? (?P<y>\d{{4}}))?",
        rf"(?P<m>{_MONTH}),? (?:of )?(?P<y>\d{{4}})",
    )
]
_STAMP = re.compile(r"(?<=-\d\d)T(?=\d\d:)")
_TIME = re.compile(
    r"(?i)(?<![\w:.])([0-2]?\d)(?=:\d\d| ?[ap]\.?m\b)(?::(\d\d)(?::\d\d)?)?(?: ?([ap])\.?m\b)?"
)
_DIGITS = r"\d{1,3}(?:[ '’]\d{3}){1,6}(?!\d)(?:[.,]\d{1,9})?|\d{1,30}(?:[.,]\d{1,30}){0,6}"
_WORD = "(?:{})".format(
    "|".join(f"{word}\\b" if word.isascii() else word for word in [*_SMALL, *_SCALES])
)
_SCALE = "(?:{})".format("|".join(f"{w}\\b" if w.isascii() else w for w in _SCALES))
_UNIT = "|".join(map(re.escape, _UNITS | _MONEY))
_NUMBER = re.compile(
    rf"(?P<minus>(?<![^\s(:])[-−])?(?P<sign>[$€£])? ??(?P<number>(?:{_DIGITS})(?: ?{_SCALE}){{0,2}}"
    rf"|(?<![a-z])(?!k\b|bn\b){_WORD}(?:(?:(?<=hundred) and |[ -])?(?!second){_WORD}){{0,12}})"
    rf"(?P<millions>(?(sign)m\b|(?!)))?"
    rf"(?:[ -]?(?:business |working |calendar )?(?P<unit>(?a:{_UNIT})))?",
    re.IGNORECASE,
)


def split_values(text: str) -> list[str | Value]:
    """`text` as its values and, by turns, the words around them; it starts and ends with words."""
    text = _STAMP.sub(" ", " ".join(unicodedata.normalize("NFKC", text).split()))
    pieces: list[str | Value] = [text]
    if any(map(str.isdigit, text)):
        for pattern in _DATES:
            pieces = list(_split(pieces, pattern, _date))
        pieces = list(_split(_split(pieces, _TIME, _time), ID_WORD, _id))
    return list(_split(pieces, _NUMBER, _number))


def _split(
    pieces: Iterable[str | Value],
    pattern: re.Pattern[str],
    read: Callable[[re.Match[str]], Value | None],
) -> Iterator[str | Value]:
    for piece in pieces:
        if isinstance(piece, Value):
            yield piece
            continue
        position = 0
        for match in pattern.finditer(piece):
            if value := read(match):
                yield from (piece[position : match.start()], value)
                position = match.end()
        yield piece[position:]


def _value(kind: str, means: set[Reading], also: set[Reading]) -> Value:
    return Value(kind, frozenset(means), frozenset(means | also))


def _id(match: re.Match[str]) -> Value | None:
    for name in ids(match[0]):
        kind = "id " + re.sub(r"\d+", "0", re.sub(r"\D+", "a", name))
        return _value(
            kind, {("id", name)}, {("bare", int(n)) for n in re.findall(r"\d{3,30}", name)}
        )
    return None


def _date(match: re.Match[str]) -> Value | None:
    parts = match.groupdict()
    year, day, either, other = (int(parts.get(key) or 0) for key in ("y", "d", "either", "other"))
    name = (parts.get("m") or "0").lower()
    month = _MONTHS.get(name[:3]) or int(name)
    orders = [(either, other), (other, either)] if either else [(month, day)]
    dates = [(m, d) for m, d in orders if 1 <= m <= 12 and d <= 31]
    if not dates:
        return None
    also: set[Reading] = {("bare", year)}
    for m, d in dates:
        also |= {("date", (0, m, d)), ("date", (year, m, 0)), ("date", (0, m, 0))}
    return _value("date", {("date", (year, m, d)) for m, d in dates}, also)


def _time(match: re.Match[str]) -> Value:
    hour, minute, half = match.groups()
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    return _value("time", {("time", (hours, int(minute or 0)))}, {("bare", int(hour))})


def _number(match: re.Match[str]) -> Value:
    written = match["number"].lower()
    factor = (-1 if match["minus"] else 1) * (10**6 if match["millions"] else 1)
    amounts = {amount * factor for amount in _amounts(written)}
    unit = match["sign"] or (match["unit"] or "").lower()
    bare: set[Reading] = {("bare", amount) for amount in amounts}
    # A number with no unit bears out the same number with any, but 30 days is not 30 weeks.
    unitless: set[Reading] = {("unitless", amount) for amount in amounts}
    if not unit:
        kind = "year" if re.fullmatch(r"1\d{3}|20\d\d", written) else "number"
        return Value(kind, frozenset(() if written in _LOOSE else bare), frozenset(bare | unitless))
    kind, size = _UNITS.get(unit) or (_MONEY[unit], 1)
    measured: set[Reading] = {(kind, amount * size) for amount in amounts}
    if kind == "share":
        unitless |= {("unitless", amount / 100) for amount in amounts}
    means = () if written in ("first", "second") else measured | unitless
    return Value("money" if unit in _MONEY else kind, frozenset(means), frozenset(measured | bare))


def _amounts(written: str) -> Iterator[Decimal]:
    digits = re.match(_DIGITS, written)
    words = re.findall(_WORD, written)
    for start in _decimals(digits[0]) if digits else [Decimal(0)]:
        total, group, last = Decimal(0), Decimal(0), start
        for word in words:
            if word in _SMALL:
                last += _SMALL[word]
            elif _SCALES[word] < 1000 or word == "千":
                group, last = group + (last or 1) * _SCALES[word], Decimal(0)
            else:
                total += (group + last or 1) * _SCALES[word]
                group = last = Decimal(0)
        yield total + group + last


def _decimals(digits: str) -> list[Decimal]:
    """1,234.5 and 1.234,5 are the same number; 1.234 may be either of two."""
    digits = re.sub(r"[ '’]", "", digits)
    found = [
        Decimal(digits.replace(group, "").replace(point, "."))
        for group, point in (",.", ".,")
        if re.fullmatch(
            rf"(?:[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}|\d+)(?:[{point}]\d+)?",
            digits,
        )
    ]
    # What is left is a version or a section, such as 3.11.2, which only equals itself.
    return found or [Decimal("0." + "".join(part.zfill(4) for part in re.split("[.,]", digits)))]
