"""Model adapters behind one method, `complete`."""

from .anthropic import Anthropic
from .cancel import Cancel, Cancelled
from .chat import Groq, OpenAICompatible
from .errors import (
    AllFailed,
    BadKey,
    BadRequest,
    BadResponse,
    BadSetting,
    BadToolCall,
    ContextOverflow,
    MissingKey,
    ModelNotFound,
    ProviderError,
    QuotaExhausted,
    RateLimited,
    ResponseTooLarge,
    Stalled,
    StreamCut,
    Unavailable,
    UnknownProvider,
    Unreachable,
)
from .fallback import Fallback
from .names import resolve
from .prices import Price
from .prompt import render_sources
from .quote import Quote
from .reader import Deadlines
from .responses import OpenAI
from .stub import Step, Stub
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
    "AllFailed",
    "Anthropic",
    "BadKey",
    "BadRequest",
    "BadResponse",
    "BadSetting",
    "BadToolCall",
    "Cancel",
    "Cancelled",
    "Completion",
    "ContextOverflow",
    "Deadlines",
    "Fallback",
    "FinishReason",
    "Groq",
    "Message",
    "MissingKey",
    "ModelNotFound",
    "OnToken",
    "OpenAI",
    "OpenAICompatible",
    "Params",
    "Price",
    "Provider",
    "ProviderError",
    "QuotaExhausted",
    "Quote",
    "RateLimited",
    "ResponseTooLarge",
    "Source",
    "Stalled",
    "Step",
    "StreamCut",
    "Stub",
    "TokenDelta",
    "ToolCall",
    "ToolSpec",
    "Unavailable",
    "UnknownProvider",
    "Unreachable",
    "render_sources",
    "resolve",
]
