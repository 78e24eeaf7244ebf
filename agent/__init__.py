"""An agent over your documents and tools."""

from .agent import Agent
from .documents import Documents, Passage
from .errors import (
    AgentError,
    BadInput,
    Conflict,
    Forbidden,
    Interrupted,
    NotFound,
    TooLarge,
    TooManyTurns,
    TurnFailed,
    Unauthorized,
    Unavailable,
)
from .eval import evaluate
from .events import Event
from .nodes import Node, State
from .printing import print_tokens
from .reply import Call, Citation, Reply
from .store import Conversation
from .tools import Caller, Tool, tool
from .transforms import Redact, Tidy, Transform

__all__ = [
    "Agent",
    "AgentError",
    "BadInput",
    "Call",
    "Caller",
    "Citation",
    "Conflict",
    "Conversation",
    "Documents",
    "Event",
    "Forbidden",
    "Interrupted",
    "Node",
    "NotFound",
    "Passage",
    "Redact",
    "Reply",
    "State",
    "Tidy",
    "TooLarge",
    "TooManyTurns",
    "Tool",
    "Transform",
    "TurnFailed",
    "Unauthorized",
    "Unavailable",
    "evaluate",
    "print_tokens",
    "tool",
]
