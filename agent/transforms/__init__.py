"""Steps that change a model's text as it flows, with the same result however it is split."""

from .block import TrailingBlock, block_instructions
from .envelope import Envelope, envelope_instructions
from .redact import Redact
from .steps import Chain, Transform, as_factory
from .tidy import Tidy

__all__ = [
    "Chain",
    "Envelope",
    "Redact",
    "Tidy",
    "TrailingBlock",
    "Transform",
    "as_factory",
    "block_instructions",
    "envelope_instructions",
]
