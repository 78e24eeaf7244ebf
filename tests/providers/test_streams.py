"""Reading a provider's stream, in every dialect."""

import gzip
import json
import random
import subprocess
import sys
import threading
import time
from itertools import pairwise

import pytest

from ontoken.providers import (
    BadResponse,
    BadToolCall,
    Deadlines,
    Fallback,
    Params,
    ProviderError,
    ResponseTooLarge,
    Stalled,
    StreamCut,
    Stub,
    Unavailable,
)
from ontoken.providers.testing import check_provider
from tests.providers.mock import (
    CHAT,
    DONE,
    HI,
    MESSAGES,
    RESPONSES,
    choice,
    reply,
    silent_after,
    sse,
    streamed,
)
from tests.support import eventually, replayed, shared
from tests.support.upstream import STREAM_HEAD, chunk, record

UNTIL_CLOSE = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
FRAMINGS = {"chunked": (STREAM_HEAD, chunk), "close-delimited": (UNTIL_CLOSE, bytes)}


def test_recordings():
    replay = subprocess.run([sys.executable, shared("tools/replay.py")], capture_output=True)
    assert replay.returncode == 0, replay.stdout + replay.stderr


def test_streamed_and_buffered_agree(upstream, dialect):
    provider = dialect.at(f"{upstream}/tokens=3")
    check_provider(provider)
    completion, deltas = streamed(provider)
    assert [delta.delta for delta in deltas] == ["w0 ", "w1 ", "w2 ", ""]
    for got in (completion, provider.complete(HI, Params())):
        assert (got.text, got.tokens_in, got.tokens_out, got.model) == ("w0 w1 w2 ", 11, 3, "m")
        assert got.metadata == deltas[-1].metadata == {"cost_usd": None, "cached_tokens": None}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_token_is_delivered_before_the_next_is_sent(mock, dialect, framing):
    (head, frame), received = FRAMINGS[framing], threading.Event()
    start, first, second, end = dialect.events("A", "B")

    def respond(sock):
        sock.sendall(head + frame(start + first))
        if received.wait(20):
            sock.sendall(frame(second + end) + frame(b""))

    provider = dialect.at(mock(respond).url)
    assert provider.complete(HI, Params(), lambda _: received.set()).text == "AB"


def test_utf8_one_byte_at_a_time(mock, dialect):
    text = "Å 公园 ✅\u2028\x85."
    data = b"".join(dialect.events("X")).replace(b'"X"', f'"{text}"'.encode())

    def respond(sock):
        for byte in sse(*(bytes([byte]) for byte in data)):
            sock.sendall(bytes([byte]))

    assert streamed(dialect.at(mock(respond).url))[0].text == text


def test_a_character_split_between_events(mock, dialect):
    server = mock(sse(*dialect.events("a\ud83d", "\ude00b", "\\ud83d")))
    assert streamed(dialect.at(server.url))[0].text == "a😀b\\ud83d"


@pytest.mark.parametrize(
    ("said", "reasoning", "text"),
    [
        ("<think>plan</think>2 < 3", "plan", "2 < 3"),
        ("\n<think>a < b </th</think>\n\nends in <", "a < b </th", "ends in <"),
        ("<think>never closed</", "never closed</", ""),
        (" <thin", "", " <thin"),
        ("Use <think>tags</think>", "", "Use <think>tags</think>"),
    ],
)
def test_think_tags_split_anywhere(mock, said, reasoning, text):
    splits = [[said[:at], said[at:]] for at in range(len(said))] + [list(said)]
    provider = CHAT.at(mock(*(sse(*CHAT.events(*pieces)) for pieces in splits)).url)
    for _ in splits:
        completion, deltas = streamed(provider)
        assert completion.text == replayed(deltas) == text
        assert "".join(delta.metadata.get("reasoning", "") for delta in deltas) == reasoning
        assert completion.metadata.get("reasoning", "") == reasoning


def cut_up(rng, whole, count):
    cuts = sorted(rng.sample(range(1, len(whole)), min(count, max(len(whole) - 1, 0))))
    return [whole[a:b] for a, b in pairwise([0, *cuts, len(whole)]) if a < b]


def faulty_response(rng, dialect, text):
    units = text.encode("utf-16-le")
    halves = [
        units[i : i + 2].decode("utf-16-le", "surrogatepass") for i in range(0, len(units), 2)
    ]
    events = dialect.events(*map("".join, cut_up(rng, halves, 6)))
    fault = rng.choice(["none", "none", "cut", "short", "error", "garbage"])
    if fault in ("error", "garbage"):
        inserted = dialect.wire.error() if fault == "error" else b'data: {"choi\xff\n\n'
        events.insert(rng.randrange(len(events)), inserted)
    body = b"".join(events).replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"]))
    if fault == "short":
        body = body[: rng.randrange(len(body))]
    head, frame = rng.choice(list(FRAMINGS.values()))
    data = b"".join(map(frame, cut_up(rng, body, 20))) + frame(b"")
    if fault == "cut":
        data = data[: rng.randrange(len(data))]
    writes = cut_up(rng, head + data, 8)
    return fault, lambda sock: [sock.sendall(piece) or time.sleep(0) for piece in writes]


def test_any_answer_any_split_any_fault(mock, dialect):
    server, outcomes = mock(), set()
    for seed in range(200):
        rng = random.Random(seed)
        text = "".join(rng.choices(["a", " ", "\n", "公", "😀", '"', "\\", "<", "data: "], k=12))
        fault, respond = faulty_response(rng, dialect, text)
        server.responses, deltas = [respond], []
        try:
            assert dialect.at(server.url).complete(HI, Params(), deltas.append).text == text, seed
            assert fault not in ("error", "garbage"), seed
            assert replayed(deltas) == text
            outcomes.add("clean")
        except ProviderError as error:
            assert fault != "none", seed
            assert not any(delta.finish_reason for delta in deltas)
            outcomes.add(error.code)
        assert text.encode().startswith(b"".join(delta.delta.encode() for delta in deltas))
        completion, deltas = streamed(Fallback(dialect.at(server.url), Stub("backup")))
        assert completion.text == replayed(deltas) in (text, "backup")
    assert outcomes == {"clean", "stream_cut", "bad_response", "provider_unavailable"}


def fragment(arguments, name=None, **fields):
    return choice(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "fragments",
    [
        [
            fragment('{"n":', "a", index=1),
            fragment('{"n":2}', "a", index=2),
            fragment("1}", index=1),
        ],
        [fragment('{"n":1}', "a", index=0, id="x"), fragment('{"n":2}', "a", index=0, id="y")],
        [fragment('{"n":', "a", id="x"), fragment('{"n":2}', "a", id="y"), fragment("1}", id="x")],
        [fragment('{"n":', "a", id="x"), fragment("1}"), fragment({"n": 2}, "a", id="")],
        [fragment('{"n":1}', "a", index=-1), fragment('{"n":', "a", index=-1), fragment("2}")],
        [fragment('{"n":1}', "a", index=0, id="x"), fragment('{"n":2}', "a", index=1, id="x")],
        [
            fragment("{}", "a", index=0),
            fragment('{"n":1}', index=0),
            fragment('{"n":2}', "a", index=1),
        ],
    ],
)
def test_tool_calls_are_told_apart(mock, fragments):
    completion, _ = streamed(CHAT.at(mock(sse(*fragments, choice("stop"), DONE)).url))
    assert [call.arguments for call in completion.tool_calls] == [{"n": 1}, {"n": 2}]
    assert len({call.id for call in completion.tool_calls} - {""}) == 2
    assert completion.finish_reason == "tool_calls"


def test_a_name_in_pieces_beside_a_vendors_own_tool(mock):
    search = choice(tool_calls=[{"index": 0, "id": "s", "type": "web_search"}])
    pieces = fragment("", "look", index=1, id="x"), fragment("{}", "_up", index=1)
    completion, _ = streamed(CHAT.at(mock(sse(search, *pieces, DONE)).url))
    assert [call.name for call in completion.tool_calls] == ["look_up"]


def test_a_call_repeated_in_the_final_response_is_offered_once(mock):
    call = {"type": "function_call", "call_id": "x", "name": "refund", "arguments": "{}"}
    done = {"type": "response.output_item.done", "output_index": 1, "item": call}
    end = {"type": "response.completed", "response": {"output": [call]}}
    assert len(streamed(RESPONSES.at(mock(sse(done, end)).url))[0].tool_calls) == 1


def test_a_whole_message_as_one_event_with_odd_counts(mock):
    usage = {"prompt_tokens": -1, "completion_tokens": 2.0}
    got, _ = streamed(CHAT.at(mock(sse(CHAT.wire.whole("Whole.", 2) | {"usage": usage})).url))
    assert (got.text, got.tokens_in, got.tokens_out) == ("Whole.", None, 2)


def test_cut_off_arguments_are_never_offered(mock):
    call = fragment('{"order": 7, "amount": 12', "refund", index=0, id="x")
    provider = CHAT.at(mock(sse(call, choice("tool_calls"), DONE), sse(call, choice("length"))).url)
    with pytest.raises(BadToolCall, match="refund"):
        streamed(provider)
    completion, _ = streamed(provider)
    assert (completion.finish_reason, completion.tool_calls) == ("length", [])


@pytest.mark.parametrize(
    "ending",
    [
        choice("error"),
        choice("insufficient_system_resource"),
        {"x_groq": {"error": "over capacity"}},
        {"object": "error", "message": "Service unavailable", "code": "3000"},
        b"event: error\ndata: it broke\n\n",
    ],
)
def test_every_way_to_report_a_failure(mock, ending):
    with pytest.raises(Unavailable):
        streamed(CHAT.at(mock(sse(choice(content="Hi"), ending, DONE)).url))


@pytest.mark.parametrize("dialect", [RESPONSES, MESSAGES])
def test_a_gateways_done_marker_does_not_finish_an_answer(mock, dialect):
    with pytest.raises(StreamCut):
        streamed(dialect.at(mock(sse(*dialect.events("Hi")[:-1], DONE)).url))


@pytest.mark.parametrize(
    "body", [b"", b"{}", b"[]", b"<html>", b'{"choices": [{"mess', b"[" * 99999]
)
def test_a_body_that_is_no_answer(mock, dialect, body):
    with pytest.raises(BadResponse):
        dialect.at(mock(reply(body)).url).complete(HI, Params())


def test_a_server_that_ignores_stream(mock, dialect):
    completion, deltas = streamed(dialect.at(mock(reply(dialect.wire.whole("Whole.", 2))).url))
    assert completion.text == replayed(deltas) == "Whole."


def test_a_compressed_body(mock, dialect):
    body = gzip.compress(json.dumps(dialect.wire.whole("Small.", 2)).encode())
    server = mock(reply(body, content_encoding="gzip"))
    provider = dialect.at(server.url)
    assert [provider.complete(HI, Params()).text for _ in range(2)] == ["Small."] * 2
    assert server.connections == 1


def endless(first, again, pause=0):
    def respond(sock):
        sock.sendall(STREAM_HEAD + chunk(first))
        while True:
            sock.sendall(chunk(again))
            time.sleep(pause)

    return respond


@pytest.mark.parametrize("beat", [b": hi\n\n", record({"type": "ping"}, "ping"), record(choice())])
def test_keep_alives_do_not_hold_a_stream_open(mock, dialect, beat):
    server = mock(endless(b"".join(dialect.events("Hi")[:2]), beat, 0.01))
    with pytest.raises(Stalled):
        streamed(dialect.at(server.url, deadlines=Deadlines(silence=0.1)))
    eventually(lambda: server.closed)


def test_keep_alives_that_outpace_the_rests_do_not_either(mock):
    server, rests = mock(endless(CHAT.wire.token("Hi"), b": hi\n\n", 0.001)), []
    provider = CHAT.at(server.url, deadlines=Deadlines(silence=0.2))
    with pytest.raises(Stalled):
        streamed(provider, before_read=lambda: rests.append(time.sleep(0.02)))
    assert len(rests) < 15


def test_an_endless_line_hits_the_limit(mock):
    with pytest.raises(ResponseTooLarge, match="16 MiB"):
        streamed(CHAT.at(mock(endless(b"data: ", b"x" * 99999)).url))


def test_an_endless_stream_hits_the_limits(mock):
    with pytest.raises(ResponseTooLarge, match="128 MiB"):
        streamed(CHAT.at(mock(endless(b"\n", record({"padding": "x" * 99999}))).url))
    slow = mock(endless(b"\n", CHAT.wire.token("x"), 0.01))
    with pytest.raises(Stalled, match="still streaming"):
        streamed(CHAT.at(slow.url, deadlines=Deadlines(total=0.1)))


@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200", STREAM_HEAD])
def test_silence_before_the_first_token_is_not_retried(mock, sent):
    server = mock(silent_after(sent))
    provider = CHAT.at(server.url, deadlines=Deadlines(first_token=0.1, buffered=0.1))
    for on_token in (print, None):
        with pytest.raises(Stalled):
            provider.complete(HI, Params(), on_token)
    assert eventually(lambda: server.closed == 2) and len(server.requests) == 2


@pytest.mark.parametrize(
    ("dialect", "thinking"),
    [
        (RESPONSES, {"type": "response.output_item.added", "item": {"type": "reasoning"}}),
        (MESSAGES, {"type": "content_block_start", "content_block": {"type": "thinking"}}),
    ],
)
def test_a_model_may_think_for_longer_than_it_may_be_silent(mock, dialect, thinking):
    def respond(sock):
        sock.sendall(STREAM_HEAD + chunk(record(thinking)))
        time.sleep(1)
        sock.sendall(chunk(b"".join(dialect.events("Hi"))) + chunk(b""))

    deadlines = Deadlines(first_token=0.7, silence=0.1)
    assert streamed(dialect.at(mock(respond).url, deadlines=deadlines))[0].text == "Hi"


def test_models_that_think_without_a_sign_get_longer_by_default():
    def first_token(model, **extra):
        return CHAT.at("http://127.0.0.1", model).default_deadlines(Params(extra=extra)).first_token

    assert first_token("llama") == first_token("gpt-5.4", reasoning_effort="none") == 45
    assert first_token("gpt-5.4") == first_token("llama", reasoning_effort="high") == 300


def test_before_read_comes_between_batches_and_is_not_silence(mock, dialect):
    log, asked = [], threading.Semaphore(0)
    start, *tokens, end = dialect.events(*"abcdef")

    def respond(sock):
        sock.sendall(STREAM_HEAD + chunk(start))
        for batch in (tokens[:3], tokens[3:], [end, b""]):
            asked.acquire(timeout=20)
            sock.sendall(b"".join(map(chunk, batch)))

    def before_read():
        log.append("|")
        asked.release()
        time.sleep(0.25)

    provider = dialect.at(mock(respond).url, deadlines=Deadlines(silence=0.2))
    provider.complete(HI, Params(before_read=before_read), lambda delta: log.append(delta.delta))
    assert "".join(log) == "|abc|def|"


@pytest.mark.parametrize("error", [OSError("mine"), TimeoutError(), Unavailable("mine")])
def test_the_callbacks_exception_closes_the_connection(mock, dialect, error):
    server = mock(silent_after(STREAM_HEAD + chunk(b"".join(dialect.events("Hi")[:2]))))

    def fail(delta):
        raise error

    with pytest.raises(type(error)) as caught:
        dialect.at(server.url).complete(HI, Params(), fail)
    assert caught.value is error and not vars(error)
    assert eventually(lambda: server.closed) == len(server.requests) == 1
