"""The one way out to a turn's reader, and the memory of what went that way."""

from time import perf_counter

from ..providers import Cancelled, OnToken, TokenDelta
from .events import Event, OnEvent, reset_to
from .reply import Reply


def _ignore(_: object) -> None:
    pass


class Transcript:
    """The record is built from what was sent, so it cannot differ from the screen.

    An exception from a callback is kept in `interruption`, and silences both callbacks.
    """

    def __init__(self, reply: Reply) -> None:
        self.streaming = False
        self.interruption: BaseException | None = None
        self.first_token_ms = reply.first_token_ms
        self._on_token: OnToken = _ignore
        self._on_event: OnEvent = _ignore
        self._began = perf_counter()
        self._reasoning = [reply.reasoning]
        # One piece per event since a numbered one, so that another thread can read the text and
        # the number of its last event in one step.
        self._since = (reply.last_event_id, [reply.text])

    def connect(self, on_token: OnToken | None, on_event: OnEvent | None) -> None:
        self.streaming = on_token is not None
        self._on_token = _ignore if on_token is None else on_token
        self._on_event = _ignore if on_event is None else on_event

    def snapshot(self) -> tuple[str, int]:
        """The text so far, and the number of the last event sent."""
        number, pieces = self._since
        pieces = pieces[:]
        return "".join(pieces), number + len(pieces) - 1

    @property
    def text(self) -> str:
        return self.snapshot()[0]

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning)

    def elapsed_ms(self) -> float:
        return round((perf_counter() - self._began) * 1000, 1)

    def say(self, text: str, reasoning: str, model: str) -> None:
        elapsed_ms = (perf_counter() - self._began) * 10_000 // 1 / 10  # Faster than round().
        delta = TokenDelta(text, None, 0, 0, elapsed_ms, model)
        if reasoning:
            delta.metadata["reasoning"] = reasoning
            self._reasoning.append(reasoning)
        if self.first_token_ms is None:
            self.first_token_ms = elapsed_ms
        self._since[1].append(text)
        try:
            self._on_token(delta)
        except BaseException as error:
            raise self.interrupted(error) from None

    def reset(self, text: str, reasoning: str, model: str) -> None:
        delta = reset_to(text, reasoning, model)
        delta.latency_ms = self.elapsed_ms()
        self._reasoning = [reasoning]
        self._since = (self.snapshot()[1] + 1, [text])
        self._send(delta)

    def tell(self, event: TokenDelta | Event) -> None:
        """Send anything that adds no text."""
        self._since[1].append("")
        self._send(event)

    def _send(self, event: TokenDelta | Event) -> None:
        try:
            self._on_token(event) if isinstance(event, TokenDelta) else self._on_event(event)
        except BaseException as error:
            raise self.interrupted(error) from None

    def interrupted(self, error: BaseException) -> Cancelled:
        self.interruption = error
        self._on_token = self._on_event = _ignore
        return Cancelled()
