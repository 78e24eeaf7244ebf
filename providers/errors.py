"""Typed failures, and how a vendor's words become one."""

import re
from collections.abc import Iterable
from typing import Any

MAX_CAUSE_CHARS = 500


class ProviderError(Exception):
    """A model call failed. The message names the provider, the cause and the remedy.

    `retryable` says that the same call may work later. The counts and the cost are what the
    vendor reported before the failure.
    """

    code = "provider_error"
    retryable = False
    remedy = ""

    status: int | None = None
    # Set when no answer had begun and another attempt is in order: the least seconds to wait.
    retry_after: float | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost_usd: float | None = None


class BadSetting(ProviderError):
    code = "bad_setting"


class MissingKey(BadSetting):
    code = "missing_key"


class UnknownProvider(BadSetting):
    code = "unknown_provider"


class BadKey(ProviderError):
    code = "bad_key"
    remedy = "Check the API key and its permissions."


class QuotaExhausted(ProviderError):
    code = "quota_exhausted"
    remedy = "Add credit or raise the spending limit."


class ModelNotFound(ProviderError):
    code = "model_not_found"
    remedy = "Check the model's name and the base URL."


class BadRequest(ProviderError):
    code = "bad_request"
    remedy = "Change the request or its settings."


class ContextOverflow(BadRequest):
    """`limit` is the model's window in tokens, if the vendor stated it."""

    code = "context_overflow"
    remedy = "Send less text, or use a model with a larger window."

    def __init__(self, message: str = "", limit: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class RateLimited(ProviderError):
    code = "rate_limited"
    retryable = True
    remedy = "Try again shortly."


class Unavailable(ProviderError):
    code = "provider_unavailable"
    retryable = True
    remedy = "Try again, or add a fallback model."


class Unreachable(Unavailable):
    code = "provider_unreachable"
    remedy = "Check the base URL, the network and any proxy."


class StreamCut(Unavailable):
    code = "stream_cut"


class Stalled(Unavailable):
    code = "provider_stalled"
    remedy = "Try again, add a fallback model, or pass longer `deadlines`."


class BadResponse(Unavailable):
    code = "bad_response"
    remedy = "Check that the base URL serves this API, or try again."


class BadToolCall(ProviderError):
    code = "bad_tool_call"
    retryable = True
    remedy = "No tool was run. Try again."


class ResponseTooLarge(ProviderError):
    code = "response_too_large"
    remedy = "Set `max_tokens`, or check the server."


class AllFailed(ProviderError):
    """Every provider of a `Fallback` failed; `errors` holds each attempt's error."""

    code = "all_providers_failed"
    retryable = True

    def __init__(self, message: str = "", errors: Iterable[ProviderError] = ()) -> None:
        super().__init__(message)
        self.errors = list(errors)
        if self.errors:
            self.retryable = any(error.retryable for error in self.errors)


_QUOTA = re.compile(
    r"insufficient.(quota|balance|credits)|credit.balance|spend.limit"
    r"|usage.limits?.exceeded|specified (workspace )?API usage limits",
    re.I,
)
_OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) (is )?too long|maximum prompt length"
    r"|input token count.*exceeds|reduce the length of the messages",
    re.I,
)
_WINDOW = re.compile(
    r"(?:(?:context|prompt) (?:length|size|window)(?: is(?: only)?| of|:)? \(?|n_ctx\W+|> "
    r"|tokens allowed \(?)(\d[\d,]{2,12})|(\d{3,9}) maximum context",
    re.I,
)
_BY_WORDS: list[tuple[re.Pattern[str], type[ProviderError]]] = [
    (re.compile(r"tool_use_failed|json_validate_failed"), BadToolCall),
    (re.compile(r"authentication_error|invalid_api_key|API key not valid|valid API key"), BadKey),
    (re.compile(r"model_not_found|model_decommissioned"), ModelNotFound),
    (re.compile(r"--jinja"), BadRequest),  # llama.cpp gives this permanent refusal status 500.
]
_BY_STATUS: dict[int, type[ProviderError]] = {
    401: BadKey,
    402: QuotaExhausted,
    403: BadKey,
    404: ModelNotFound,
    408: Unavailable,
    409: Unavailable,
    413: ContextOverflow,
    429: RateLimited,
    498: Unavailable,
}


def _kind(words: str, status: int | None) -> type[ProviderError]:
    if _QUOTA.search(words):
        return QuotaExhausted
    if status != 429 and _OVERFLOW.search(words):
        return ContextOverflow
    for pattern, kind in _BY_WORDS:
        if pattern.search(words):
            return kind
    if status is None:
        if "rate_limit" in words:
            return RateLimited
        return BadRequest if re.search("invalid_(request|prompt)", words) else Unavailable
    if status < 400:
        return ModelNotFound
    return _BY_STATUS.get(status, Unavailable if status >= 500 else BadRequest)


def _innermost(report: Any) -> Any:
    while True:
        if isinstance(report, list) and report:
            report = report[0]
        elif isinstance(report, dict) and isinstance(report.get("error"), dict):
            report = report["error"]
        else:
            return report


_KEY_LIKE = re.compile(
    r"(?:(?<=key=)|(?<=bearer )|\bg?sk[-_])[^\s&'\"]+|(?=[\w-]*\d)[\w-]{20,}", re.I
)


def from_foreign(name: str, cause: Exception) -> ProviderError:
    """Another library's exception as ours, without anything in it that looks like a key."""
    said = _KEY_LIKE.sub("[key]", str(cause)[:MAX_CAUSE_CHARS])
    error = Blame(name)(ProviderError, f"raised {type(cause).__name__}: {said}")
    error.__cause__ = cause
    return error


class Blame:
    """Words one provider's errors, and keeps its secrets out of them."""

    def __init__(self, name: str, secrets: Iterable[str] = (), key_variable: str = "") -> None:
        self._name = name
        self._key_variable = key_variable
        # A shorter key is a placeholder for a local server, and would match ordinary words.
        self._secrets = [secret for secret in secrets if len(secret) >= 6]

    def __call__[E: ProviderError](self, kind: type[E], cause: str) -> E:
        for secret in self._secrets:
            cause = cause.replace(secret, "[key]")
        cause = " ".join(cause[:MAX_CAUSE_CHARS].split()).rstrip(".: ")
        remedy = kind.remedy
        if kind is BadKey and self._key_variable:
            remedy = f"Check the key in {self._key_variable}."
        return kind(f"{self._name} {cause}. {remedy}".rstrip())

    def reported(self, report: Any, status: int | None = None) -> ProviderError:
        """The error for a vendor's report: a refusal's body, or an event if `status` is None."""
        words = str(report)[:10_000]
        cause = f"answered HTTP {status}" if status else "reported an error"
        said = report = _innermost(report)
        if isinstance(report, dict):
            said = report.get("message") or report.get("error") or report.get("detail") or report
            code = report.get("status_code") or report.get("code")
            if status is None and isinstance(code, int) and 400 <= code < 600:
                status = code
        error = self(_kind(words, status), f"{cause}: {said}")
        error.status = status
        if isinstance(error, ContextOverflow) and (window := _WINDOW.search(words)):
            error.limit = int((window[1] or window[2]).replace(",", ""))
        return error
