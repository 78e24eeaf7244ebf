import io
import random
import re
import threading

import pytest

from ontoken.agent import Agent, print_tokens, tool
from ontoken.agent.printing import RESTART_MARK, TokenPrinter
from ontoken.providers import Step, Stub, TokenDelta, ToolCall
from tests.support import replayed

COLUMNS = 10
END = TokenDelta(finish_reason="stop")


class Tty(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def small_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", str(COLUMNS))
    monkeypatch.setenv("LINES", "50")
    monkeypatch.setenv("TERM", "xterm")


def screen(output):
    """The rows that a terminal would show."""
    rows = [""]
    for up, character in re.findall(r"\r(?:\x1b\[(\d+)A)?\x1b\[J|(.)", output, re.DOTALL):
        width = sum(2 if each == "公" else each != "\u0301" for each in rows[-1] + character)
        if not character:
            rows[-1 - int(up or 0) :] = [""]
        elif character == "\n" or width > COLUMNS:
            rows.append(character.strip("\n"))
        else:
            rows[-1] += character
    return rows


def printed(file, *deltas):
    printer = TokenPrinter(file)
    for delta in deltas:
        printer(TokenDelta(delta) if isinstance(delta, str) else delta)
    return file.getvalue()


def reset(text):
    return TokenDelta(text, reset=True)


def test_an_answer_ends_with_one_line_break():
    assert printed(io.StringIO(), "A", "B", END, "C\n", END, END) == "AB\nC\n"


def test_control_characters_never_reach_the_terminal():
    assert printed(Tty(), "a\x1b", "[2J\r\x07\x9bb\tc") == "a[2Jb\tc"


def test_a_pipe_marks_a_restart_unless_it_only_adds():
    assert printed(io.StringIO(), "Paris is", reset("It")) == f"Paris is\n{RESTART_MARK}It"
    assert printed(io.StringIO(), reset("Paris"), " is", reset("Paris is big")) == "Paris is big"


def test_a_terminal_shows_the_record_and_spares_what_was_above():
    chance = random.Random(1)
    for _ in range(300):
        texts = [
            "".join(chance.choices("aaab 公\u0301\n", k=chance.randrange(15))) for _ in range(8)
        ]
        deltas = [TokenDelta(text, reset=chance.random() < 0.3) for text in texts]
        assert screen("$ ask\n" + printed(Tty(), *deltas)) == screen("$ ask\n" + replayed(deltas))


def test_what_cannot_be_erased_is_marked(monkeypatch):
    assert printed(Tty(), "line\n" * 50, reset("It")).endswith(f"line\n{RESTART_MARK}It")
    monkeypatch.setenv("TERM", "dumb")
    assert RESTART_MARK in printed(Tty(), "Paris", reset("It"))


def test_erasing_spares_a_line_printed_between_rounds():
    printer = TokenPrinter(tty := Tty())
    printer(TokenDelta("Let me."))
    printer.keep()
    tty.write("(a step)\n")
    printer(TokenDelta("\n\nParis is a big town"))
    printer(reset("Let me.\n\nLyon"))
    assert screen(tty.getvalue()) == ["Let me.", "(a step)", "", "Lyon"]
    printer(reset("No."))
    assert tty.getvalue().endswith(f"Lyon\n{RESTART_MARK}No.")


def test_an_answer_after_a_failed_one_starts_a_line_of_its_own():
    deltas = TokenDelta("Paris is", latency_ms=900), TokenDelta("It", latency_ms=300)
    assert screen(printed(Tty(), *deltas, reset("Lyon"))) == ["Paris is", "Lyon"]


def test_a_resumed_turn_is_not_printed_twice(capsys):
    @tool(approval=True)
    def refund():
        return "Refunded."

    agent = Agent(Stub(Step("Let me.", [ToolCall("1", "refund", {})]), "Done."), tools=[refund])
    paused = agent.ask("Refund it.", on_token=print_tokens)
    reply = agent.resume(paused.turn_id, {paused.pending[0].id: True}, on_token=print_tokens)
    assert capsys.readouterr().out == reply.text + "\n" == "Let me.\n\nDone.\n"


def test_threads_keep_their_own_answers():
    printer = TokenPrinter(pipe := io.StringIO())
    printer(TokenDelta("Mine"))
    (other := threading.Thread(target=printer, args=[END])).start()
    other.join()
    printer(reset("Mine too"))
    assert pipe.getvalue() == "Mine too"
