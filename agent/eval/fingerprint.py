"""A digest of all that an agent is made of: settings, addresses, code and documents.

It errs towards seeing a change, which costs a rerun; a missed one would show a stale result.
"""

import dataclasses
import dis
import hashlib
import importlib.util
import logging
import re
import secrets
import site
import sys
import sysconfig
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import regex

from ...providers import Fallback, Stub
from ...providers.adapter import Adapter
from ..documents import Documents
from ..documents.folder import Listing
from ..folders import user_folder
from ..settings import Settings
from ..tools import Tool

_PACKAGE = __name__.partition(".")[0]
_STANDARD = sys.stdlib_module_names
_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# What changes with use, or cannot change an answer.
_IGNORED: dict[type, Container[str]] = {
    Settings: Settings.INCIDENTAL,
    Documents: Documents.INCIDENTAL,
    Tool: Tool.INCIDENTAL,
    Adapter: {"_transport", "_blame"},
    Fallback: {"_members"},
    Stub: {"requests", "_calls"},
}

log = logging.getLogger("ontoken.eval")


def fingerprint(value: object) -> str:
    """The same in any process for values that behave the same."""
    try:
        return _Walk().digest(value)
    except Exception as error:  # Anything can be in a user's objects.
        cause = type(error).__name__
        log.warning("The agent or a check cannot be compared (%s), so nothing is reused.", cause)
        return secrets.token_hex(16)


class _Walk:
    def __init__(self) -> None:
        # A value is held beside its digest, so that no other can be given its id.
        self._seen: dict[int, tuple[object, str]] = {}

    def digest(self, value: Any) -> str:
        if type(value) in (str, int, float, complex, bool, type(None)):
            return repr(value)
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"cycle {len(self._seen)}"
            kind = type(value)
            parts = map(self.digest, _parts(value))
            text = repr([kind.__name__, *(sorted(parts) if kind in (set, frozenset) else parts)])
            self._seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
        return self._seen[id(value)][1]


def _parts(value: Any) -> Any:
    if type(value) in (list, tuple):
        return value
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    if type(value) is dict:
        return [each for pair in value.items() for each in pair]
    match value:
        case FunctionType():
            return _function(value)
        case MethodType():
            return [value.__func__, value.__self__]
        case CodeType():  # Neither its file nor its line numbers, which a comment would move.
            return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable]
        case type() | ModuleType():
            return _namespace(value)
        case property():
            return [value.fget]
    for kind, ignored in _IGNORED.items():
        if isinstance(value, kind):
            return [type(value), _own_settings(value, ignored)]
    return [type(value), _state(value)]


def _own_settings(value: Any, ignored: Container[str]) -> dict[str, Any]:
    settings = dict(vars(value))
    if isinstance(value, Settings):
        settings = {field.name: settings[field.name] for field in dataclasses.fields(value)}
        # A name says nothing of its address.
        settings["model"] = [value.provider_for(route) for route in ("", *value.models)]
    if isinstance(value, Documents):
        listing = Listing(value.path, user_folder("indexes"))
        settings["files"] = {name: _file(listing.base / name) for name in sorted(listing.files)}
    if isinstance(value, Adapter):
        request = value._transport._request
        key = value.vendor.key_header  # A new key reaches the same model.
        headers = {name: each for name, each in request.headers.items() if name != key}
        settings["address"] = request.url, headers
    return {name: each for name, each in settings.items() if name not in ignored}


def _state(value: Any) -> Any:
    """What `pickle` would save, or else the attributes: a lock or a connection has none."""
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    if isinstance(value, re.Pattern | regex.Pattern):
        return value.pattern, value.flags
    try:
        saved = value.__reduce_ex__(4)
    except RecursionError:
        raise
    except Exception:
        return dict(value) if isinstance(value, Mapping) else getattr(value, "__dict__", None)
    if isinstance(saved, str):  # Saved by name, as a function under `lru_cache` is.
        return saved, getattr(value, "__wrapped__", None)
    return [*saved[:3], *(list(items or ()) for items in saved[3:5])]


def _function(function: FunctionType) -> list[Any]:
    parts: list[Any] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not yet assigned.
            parts.append(cell.cell_contents)
    scope = function.__globals__
    if library := _library(scope):
        return [*parts, library]
    for step in _instructions(function.__code__):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            parts.append(scope.get(step.argval))
        elif step.opname == "IMPORT_NAME":
            names = [step.argval, scope.get("__package__") or ""]  # The import may be relative.
            parts += [_package(name.partition(".")[0]) for name in names]
    return parts


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _namespace(owner: type | ModuleType) -> list[Any]:
    module = sys.modules.get(owner.__module__) if isinstance(owner, type) else owner
    if module and (library := _library(vars(module))):
        return [owner.__name__, library]
    # Python and pydantic fill in names of their own as the program runs.
    members = {
        name: each
        for name, each in vars(owner).items()
        if (isinstance(each, FunctionType) and name != "__annotate_func__")
        or not name.startswith(("__", "_abc_"))
    }
    fields = getattr(owner, "__pydantic_fields__", None)
    return [owner.__name__, getattr(owner, "__bases__", ()), members, fields]


def _library(scope: Mapping[str, Any]) -> str:
    """What stands for an installed module, whose globals are its own state; else nothing."""
    name, file = scope.get("__name__") or "", scope.get("__file__") or ""
    top = name.partition(".")[0]
    if top == _PACKAGE:  # A namespace, whose parts may lie anywhere.
        return name + _installed_package(f"{top}.agent") + _installed_package(f"{top}.providers")
    if file.startswith(_INSTALLED) or (not file and top in _STANDARD):
        return name + _installed_package(top)
    return ""


def _package(name: str) -> str:
    """The source of a whole package or module, which need not be imported yet."""
    files: list[Path] = []
    with suppress(ImportError, ValueError):
        if name not in _STANDARD and (spec := importlib.util.find_spec(name)):
            files += [Path(spec.origin)] if spec.origin else []
            for folder in spec.submodule_search_locations or ():
                files += sorted(Path(folder).rglob("*.py"))
    return hashlib.sha256(repr([*map(_file, files)]).encode()).hexdigest()


_installed_package = cache(_package)


def _file(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
