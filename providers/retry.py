"""When to ask again, and how long to wait first."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from .errors import ProviderError, QuotaExhausted

ATTEMPTS = 3
FIRST_BACKOFF = 0.5
MAX_RETRY_AFTER = 20.0


def backoff(error: ProviderError, attempts_made: int) -> float | None:
    """Seconds to wait before another attempt, or None if there should be none."""
    if error.retry_after is None or error.retry_after > MAX_RETRY_AFTER:
        return None
    pause = min(FIRST_BACKOFF * 2 ** (attempts_made - 1), MAX_RETRY_AFTER)
    return max(error.retry_after + random.uniform(0, pause / 4), random.uniform(pause / 2, pause))


def retry_after(refusal: ProviderError, headers: Mapping[str, str]) -> float | None:
    """The wait that a refusal asks for, or None if asking again is pointless."""
    advice = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    if isinstance(refusal, QuotaExhausted) or not (refusal.retryable if advice is None else advice):
        return None
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    stated = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(stated))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(stated).timestamp() - time.time())
    return 0.0
