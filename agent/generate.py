"""The generate node: one model call, with its words on their way to the reader."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pydantic
from msgspec.structs import replace

from ..providers import Cancelled, Completion, ContextOverflow, Message, ProviderError, TokenDelta
from . import prompt
from .errors import TurnFailed
from .events import CostUpdated
from .reply import Call, Reply
from .tools import label_of
from .transforms import Chain, Envelope
from .turn import Round, ToolUse, new_id, scrubbed

if TYPE_CHECKING:
    from .run import Run

ANSWER_RESERVE_TOKENS = 4096
FOLLOW_UPS = 3
FOLLOW_UP_LENGTH = 200


class Voice:
    """Takes one model call's deltas through the transforms, and adds them to the earlier rounds."""

    def __init__(self, run: Run) -> None:
        self._agent, self._cancel, self._transcript = run.agent, run.cancel, run.transcript
        self._kept = (run.transcript.text, run.transcript.reasoning)
        self._reply = run.reply
        self._begin()

    def _begin(self) -> None:
        self.extractor = self._agent.extractor()
        steps = [self.extractor] if self.extractor else []
        steps += [make() for make in self._agent.transform_factories]
        self._words = steps[0] if len(steps) == 1 else Chain(steps)
        self._thoughts = Chain([make() for make in self._agent.redactions])
        self._gap = "\n\n" if self._kept[0] and not self._kept[0].endswith("\n") else ""
        self._heard, self._heard_thoughts = 0, False

    def on_token(self, delta: TokenDelta) -> None:
        if self._cancel.cancelled:
            raise Cancelled
        if delta.reset:
            self._begin()
        text = thought = ""
        if delta.delta:
            self._heard += len(delta.delta)
            text = self._words.feed(delta.delta)
        if delta.metadata and not delta.finish_reason and delta.metadata.get("reasoning"):
            self._heard_thoughts = True
            thought = self._thoughts.feed(delta.metadata["reasoning"])
        self._send(text, thought, delta.model, delta.reset)

    def finish(self, completion: Completion) -> None:
        """Deliver what is still held, or the whole answer if the adapter did not stream it."""
        unheard = completion.text if self._heard != len(completion.text) else ""
        if restart := bool(unheard and self._heard):
            self._begin()
        thought = "" if self._heard_thoughts else completion.metadata.get("reasoning") or ""
        text = (self._words.feed(unheard) if unheard else "") + self._words.flush()
        thought = self._thoughts.feed(thought) + self._thoughts.flush()
        self._send(text, thought, completion.model, restart)

    def _send(self, text: str, thought: str, model: str, reset: bool) -> None:
        if text and self._gap:
            text, self._gap = self._gap + text, ""
        self._reply.model = model
        if reset:
            self._transcript.reset(self._kept[0] + text, self._kept[1] + thought, model)
        elif text or thought:
            self._transcript.say(text, thought, model)


def generate(run: Run) -> None:
    try:
        completion, voice, fit = _call_within_window(run)
    except BaseException as error:
        run.reply.metadata["usage_incomplete"] = True
        if isinstance(error, ProviderError):
            _add_usage(run.reply, error.tokens_in, error.tokens_out, error.cost_usd)
        raise
    reply = run.reply
    _account(run, completion)
    run.cancel.check()
    voice.finish(completion)
    run.transcript.tell(CostUpdated(reply.tokens_in, reply.tokens_out, reply.cost_usd))
    cut_short = completion.finish_reason in ("length", "content_filter")
    if completion.tool_calls and not cut_short:
        _plan_round(run, completion, fit)
        return
    if isinstance(voice.extractor, Envelope) and voice.extractor.broken and not cut_short:
        raise TurnFailed("The model's JSON envelope ended before its text did.")
    reply.finish_reason = completion.finish_reason if cut_short else "stop"
    if voice.extractor and voice.extractor.data:
        _take_facts(run, scrubbed(voice.extractor.data, run.agent.scrub))


def room_for_prompt(run: Run) -> int:
    """In bytes, once the answer and the tools' schemas have their share of the window."""
    reserve = min(run.params.max_tokens or ANSWER_RESERVE_TOKENS, run.window // 4)
    return (run.window - reserve) * prompt.BYTES_PER_TOKEN - run.agent.tool_specs_size


def _call_within_window(run: Run) -> tuple[Completion, Voice, tuple[int, int]]:
    agent, turn = run.agent, run.turn
    provider, system = agent.provider_for(turn.route), agent.system_prompt(turn)
    params = run.params
    if agent.reply_format == "envelope":
        params = replace(params, response_format="json")

    def call(messages: list[Message]) -> tuple[Completion, Voice]:
        voice = Voice(run)
        on_token = voice.on_token if run.transcript.streaming else None
        return provider.complete(messages, params, on_token), voice

    before = (run.transcript.text, run.transcript.reasoning)
    messages, fit = prompt.build(system, run.history or [], turn, room_for_prompt(run))
    try:
        return *call(messages), fit
    except ContextOverflow as overflow:
        sent = prompt.weigh(messages) // prompt.BYTES_PER_TOKEN
        run.window = min(sent * 3 // 4, overflow.limit) if overflow.limit else sent // 3
        tighter, fit = prompt.build(system, run.history or [], turn, room_for_prompt(run))
        if prompt.weigh(tighter) >= prompt.weigh(messages):
            raise
    if (run.transcript.text, run.transcript.reasoning) != before:
        run.transcript.reset(*before, run.reply.model)
    return *call(tighter), fit


def _plus(total: Any, part: Any) -> Any:
    return total if part is None else part + (total or 0)


def _add_usage(reply: Reply, tokens_in: Any, tokens_out: Any, cost_usd: Any) -> None:
    reply.tokens_in = _plus(reply.tokens_in, tokens_in)
    reply.tokens_out = _plus(reply.tokens_out, tokens_out)
    reply.cost_usd = _plus(reply.cost_usd, cost_usd)


def _account(run: Run, completion: Completion) -> None:
    facts, totals = completion.metadata, run.reply.metadata
    _add_usage(run.reply, completion.tokens_in, completion.tokens_out, facts.get("cost_usd"))
    if facts.get("cached_tokens"):
        totals["cached_tokens"] = _plus(totals.get("cached_tokens"), facts["cached_tokens"])
    if abandoned := facts.get("abandoned"):
        totals.setdefault("abandoned", []).extend(scrubbed(abandoned, run.agent.scrub))
        totals["usage_incomplete"] = True  # What a cut stream reported is only its start.


def _plan_round(run: Run, completion: Completion, fit: tuple[int, int]) -> None:
    if len(run.turn.rounds) >= run.agent.max_rounds:
        raise TurnFailed(
            f"The model still wanted tools after {run.agent.max_rounds} rounds, which is the limit."
        )
    uses = []
    for wanted in completion.tool_calls:
        tool = run.agent.toolbox.get(wanted.name)
        label = tool.label if tool else label_of(wanted.name)
        uses.append(ToolUse(Call(new_id("call"), wanted.name, wanted.arguments, label)))
    echo = completion.metadata.get("echo")
    run.turn.rounds.append(Round(len(run.transcript.text), uses, echo, fit))


def _take_facts(run: Run, facts: dict[str, Any]) -> None:
    """Keep what is valid of the trailing block or envelope. The rest costs the answer nothing."""
    reply, model = run.reply, run.agent.reply_model
    if isinstance(kind := facts.get("kind"), str) and run.agent.reply_format == "envelope":
        reply.kind = kind
    if isinstance(questions := facts.get("follow_ups"), list):
        usable = [each.strip() for each in questions if isinstance(each, str)]
        reply.follow_ups = [each for each in usable if 0 < len(each) <= FOLLOW_UP_LENGTH]
        del reply.follow_ups[FOLLOW_UPS:]
    if model:
        if run.agent.reply_format == "envelope" and "kind" not in model.model_fields:
            facts.pop("kind", None)
        with suppress(pydantic.ValidationError):
            model.model_validate_json(json.dumps(facts))
            reply.data = facts
