"""What every HTTP provider does; a dialect only translates."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, TypedDict, Unpack

import msgspec

from .answer import Answer
from .cancel import Cancel
from .errors import BadRequest, BadSetting, Blame, ProviderError
from .prices import Price, as_price, cost_usd
from .prompt import prepared
from .reader import Deadlines, Reader
from .retry import ATTEMPTS, backoff
from .transport import Body, Transport
from .types import Completion, Message, OnToken, Params, ToolCall
from .vendors import Vendor, address, api_key_for, endpoint

_USUAL = Deadlines()


class Options(TypedDict, total=False):
    """`price` is dollars per million tokens, as a `Price` or `(input, output)`."""

    price: Price | tuple[float, float] | None
    deadlines: Deadlines | None
    headers: Mapping[str, str] | None


class Adapter:
    """A model behind an HTTP API. One instance serves any number of threads."""

    vendor: Vendor
    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    dialect_headers: ClassVar[dict[str, str]] = {}

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"{type(self).__name__} takes no argument {min(unknown)!r}")
        vendor = self.vendor
        self.model = model
        self._name = f"{vendor.name}:{model}"
        self._price = as_price(options.get("price"))
        self._deadlines = options.get("deadlines")
        key = api_key_for(vendor, api_key, required=vendor.needs_key and not base_url)
        own = dict(options.get("headers") or {})
        variable = vendor.key_variable if api_key is None else ""
        self._blame = Blame(self._name, [key, *" ".join(own.values()).split()], variable)
        headers = {"Content-Type": "application/json", "User-Agent": "ontoken"}
        if key:
            bearer = vendor.key_header == "Authorization"
            headers[vendor.key_header] = f"Bearer {key}" if bearer else key
        url = endpoint(base_url or address(vendor), self.path, self._name)
        self._price_list = vendor.price_list or url
        try:
            self._transport = Transport(url, headers | self.dialect_headers | own, self._blame)
        except ValueError:
            raise BadSetting(f"The base URL or a header of {self._name} is malformed.") from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    def request_body(self, messages: list[Message], params: Params, stream: bool) -> dict[str, Any]:
        """The dialect's request, with `params.extra` merged in."""
        raise NotImplementedError

    def default_deadlines(self, params: Params) -> Deadlines:
        return _USUAL

    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        reader = self.reader(answer := Answer(self.model, on_token), self._blame)
        deadlines = self._deadlines or self.default_deadlines(params)
        stream = on_token is not None
        with ExitStack() as stack:
            body = self._establish(stack, prepared(messages, self._name), params, stream, deadlines)
            try:
                # What came back decides: a server may ignore `stream`, or know nothing else.
                kind = body.content_type
                if "event-stream" in kind or (stream and "json" not in kind):
                    body.watch.before_read = params.before_read if stream else None
                    reader.read_stream(body, deadlines)
                else:
                    reader.whole(body.whole().decode("utf-8-sig", "replace"))
                calls = reader.tool_calls()
            except ProviderError as error:
                if not answer.in_callback:
                    usage = reader.usage
                    error.tokens_in, error.tokens_out = usage.tokens_in, usage.tokens_out
                    error.cost_usd = self._cost(reader)
                raise
            body.watch.cancel.check()
            completion = self._finish(reader, calls)
            body.drain()
            return completion

    def _establish(
        self,
        stack: ExitStack,
        messages: list[Message],
        params: Params,
        stream: bool,
        deadlines: Deadlines,
    ) -> Body:
        """Ask until an answer begins. Nothing after that is retried."""
        cancel, attempts = params.cancel or Cancel(), 0
        patience = deadlines.first_token if stream else deadlines.buffered
        while True:
            data = self._encode(messages, params, stream)
            try:
                exchange = self._transport.post(data, cancel, deadlines.connect, patience)
                return stack.enter_context(exchange)
            except ProviderError as error:
                if type(error) is BadRequest and any(message.echo for message in messages):
                    # Signed reasoning is refused once the history before it has been trimmed.
                    messages = [msgspec.structs.replace(each, echo=None) for each in messages]
                    continue
                attempts += 1
                pause = backoff(error, attempts)
                if pause is None or attempts >= (params.attempts or ATTEMPTS):
                    raise
            cancel.sleep(pause)

    def _encode(self, messages: list[Message], params: Params, stream: bool) -> bytes:
        if (
            params.response_format not in (None, "json")
            and type(params.response_format) is not dict
        ):
            raise self._blame(BadRequest, 'takes "json" or a JSON schema as `response_format`')
        try:
            return msgspec.json.encode(self.request_body(messages, params, stream))
        except (TypeError, UnicodeError) as error:
            raise self._blame(BadRequest, f"was given what JSON cannot hold: {error}") from None

    def _cost(self, reader: Reader) -> float | None:
        return cost_usd(reader.usage, self._price, self._price_list, self.model, reader.served_by)

    def _finish(self, reader: Reader, calls: list[ToolCall]) -> Completion:
        usage = reader.usage
        metadata: dict[str, Any] = {"cost_usd": self._cost(reader), "cached_tokens": usage.cached}
        if calls and (echo := reader.echo()):
            metadata["echo"] = {"owner": self._name, **echo}
        reason = reader.reason or "stop"
        return reader.answer.finish(reason, calls, usage.tokens_in, usage.tokens_out, metadata)


def request_of(params: Params, **fields: Any) -> dict[str, Any]:
    """The fields that are set, under `params.extra`. Objects that both have are merged."""
    body = {name: value for name, value in fields.items() if value is not None}
    for name, value in params.extra.items():
        if value is None:
            body.pop(name, None)
        elif isinstance(value, dict) and isinstance(body.get(name), dict):
            body[name] = body[name] | value
        elif name == "tools":
            body[name] = [*body.get(name, ()), *value]
        else:
            body[name] = value
    return body
