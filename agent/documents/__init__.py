"""Search over a folder of the user's own files."""

from .documents import Documents
from .passages import Passage

__all__ = ["Documents", "Passage"]
