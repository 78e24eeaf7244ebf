"""The page's static files, compressed once and kept by browsers until any of them changes."""

import gzip
import hashlib
from functools import cache
from pathlib import Path

from flask import Response, abort, request

FOLDER = Path(__file__).resolve().parents[1] / "templates" / "static"
TYPES = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}


@cache
def files() -> dict[str, bytes]:
    found = sorted(path for path in FOLDER.rglob("*") if path.suffix in TYPES)
    return {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in found}


def version() -> str:
    return hashlib.sha256(b"".join(files().values())).hexdigest()[:12]


def static(name: str) -> Response:
    if name not in files():
        abort(404)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    body = files()[name]
    if request.accept_encodings["gzip"]:
        body, headers["Content-Encoding"] = _gzipped(name), "gzip"
    return Response(body, headers=headers, mimetype=TYPES[Path(name).suffix])


@cache
def _gzipped(name: str) -> bytes:
    return gzip.compress(files()[name])
