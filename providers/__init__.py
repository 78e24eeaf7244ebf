"""Model adapters behind one method, `complete`."""

from .cancel import Cancel, Cancelled
from .types import (
    Completion,
    FinishReason,
    Message,
    OnToken,
    Params,
    Provider,
    Source,
    TokenDelta,
    ToolCall,
    ToolSpec,
)

__all__ = [
    "Cancel",
    "Cancelled",
    "Completion",
    "FinishReason",
    "Message",
    "OnToken",
    "Params",
    "Provider",
    "Source",
    "TokenDelta",
    "ToolCall",
    "ToolSpec",
]
