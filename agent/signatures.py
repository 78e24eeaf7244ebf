"""Reading the signatures of users' functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable


def signature(function: Callable[..., object]) -> inspect.Signature:
    """An annotation that only type checkers can resolve is left as a forward reference."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
