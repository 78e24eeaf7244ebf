"""Search by meaning, with an ONNX sentence model. It needs the `semantic` extra."""

import logging
import threading
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import regex

from .ranking import Allowed

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_MAX_TOKENS = 256
_RELATED = 0.2  # below this cosine, a passage needs a keyword to be found
_LOADING = threading.Lock()

log = logging.getLogger("ontoken.documents")


class Model:
    """Runs on the calling thread alone, so it survives a fork and leaves the other cores free."""

    def __init__(self, weights: str, vocabulary: str) -> None:
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        tokenizer = tokenizers.Tokenizer.from_file(vocabulary)
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        # A small vocabulary that has whole English words has room for no other language.
        self._english_only = self._tokenizer.get_vocab_size() < 60_000 and self._knows(
            ["nevertheless", "warehouse"]
        )

    def embed(self, text: str) -> bytes:
        """A unit vector, or nothing for a language that the model does not know."""
        if self._english_only and not self._is_english(text):
            return b""
        tokens = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        others = {"attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        output: Any = self._session.run(None, {n: others.get(n, tokens) for n in self._inputs})
        vector = output[0][0].mean(axis=0) if output[0].ndim == 3 else output[0][0]
        return (vector / np.linalg.norm(vector)).astype(np.float16).tobytes()

    def _is_english(self, text: str) -> bool:
        latin, letters = (len(regex.findall(kind, text)) for kind in (r"\p{Latin}", r"\p{L}"))
        words = regex.findall(r"\b\p{Ll}{3,}\b", text)[:50]  # names are rare in any language
        return latin > 0.8 * letters and (len(words) < 8 or self._knows(words))

    def _knows(self, words: list[str]) -> bool:
        """Whether most of the words are tokens of their own, rather than spelled from pieces."""
        single = len(self._tokenizer.encode("a").ids)
        whole = sum(len(self._tokenizer.encode(word).ids) == single for word in words)
        return whole > 0.6 * len(words)


class Vectors:
    """An index's vectors at one revision."""

    def __init__(self, revision: int, rows: list[tuple[int, bytes]]) -> None:
        self.revision = revision
        self.places = {key: place for place, (key, _) in enumerate(rows)}
        self._keys = list(self.places)
        flat = np.frombuffer(b"".join(vector for _, vector in rows), dtype=np.float16)
        self._matrix = flat.astype(np.float32).reshape(len(rows), -1 if rows else 0)

    def compare(
        self, query: bytes, keys: list[int], wanted: int, allowed: Allowed | None
    ) -> dict[int, float]:
        """How like `query` each of `keys` is, and up to `wanted` of the nearest passages."""
        # einsum starts no BLAS threads, which would spin beside the server's loop.
        vector = np.frombuffer(query, dtype=np.float16).astype(np.float32)
        cosines = np.einsum("ij,j->i", self._matrix, vector)
        related = np.flatnonzero(cosines >= _RELATED)
        nearest = (self._keys[place] for place in related[np.argsort(-cosines[related])])
        chosen = [*keys, *islice(filter(allowed, nearest), wanted)]
        return {key: float(cosines[self.places[key]]) for key in chosen if key in self.places}


def load(name: str) -> Model | None:
    """The model in a folder or on the hub. A failure is reported once, and not tried again."""
    with _LOADING:
        return _load(name)


@cache
def _load(name: str) -> Model | None:
    try:
        return Model(_fetch(name, _WEIGHTS), _fetch(name, ("tokenizer.json",)))
    except Exception as error:  # the hub, the tokenizer and the runtime share no base class
        cause = str(error).strip().partition("\n")[0][:200]
        log.warning("Searching by keyword only: the model %s could not be loaded (%s)", name, cause)
        return None


def _fetch(name: str, choices: tuple[str, ...]) -> str:
    """The first of `choices` that the model has. What is cached costs no request."""
    if Path(name).is_dir():
        found = (str(path) for choice in choices if (path := Path(name, choice)).is_file())
    else:
        from huggingface_hub import try_to_load_from_cache

        cached = (try_to_load_from_cache(name, choice) for choice in choices)
        found = chain(cached, (_download(name, choice) for choice in choices))
    for path in found:
        if isinstance(path, str):
            return path
    raise OSError(f"it has no {choices[-1]}")


def _download(name: str, file: str) -> str | None:
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # With no network this fails at once, where the download would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(name, file), timeout=5)
    except errors.EntryNotFoundError:
        return None
    return hf_hub_download(name, file)
