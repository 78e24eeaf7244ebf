"""`ontoken ask`, as a real process in a pipe and in a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import threading
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from ontoken.agent.printing import RESTART_MARK
from tests.server.desk import DESK, settings
from tests.server.shop import entries
from tests.server.vendor import SILENCE
from tests.support import ONTOKEN, eventually, shared


@pytest.fixture
def desk(vendor, monkeypatch):
    for name, value in {**settings(vendor), "ONTOKEN_AGENT": str(DESK), "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    return vendor


def ask(*arguments, stdin=b""):
    done = subprocess.run([ONTOKEN, "ask", *map(str, arguments)], input=stdin, capture_output=True)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, done.stdout.decode(), done.stderr.decode()


class Screen:
    def __init__(self, fd, process):
        self.fd, self.process, self.unread = fd, process, b""

    def until(self, text):
        """All that is shown up to `text`."""

        def arrived():
            if select.select([self.fd], [], [], 0)[0]:
                self.unread += os.read(self.fd, 65536)
            return text.encode() in self.unread

        eventually(arrived, 60)
        shown, _, self.unread = self.unread.partition(text.encode())
        return shown.decode()

    def type(self, text):
        os.write(self.fd, text.encode())


@contextmanager
def terminal(*arguments):
    ours, its = pty.openpty()
    with subprocess.Popen(
        [ONTOKEN, "ask", *arguments], stdin=its, stdout=its, stderr=its
    ) as process:
        try:
            yield Screen(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(its)


def test_it_answers_from_documents_with_no_model():
    question = "How many points did the Panthers defense surrender?"
    code, out, err = ask("--docs", shared("data/xquad/en/docs"), question)
    assert code == 0 and "308" in out and "[1]" in out
    assert "[1] Super_Bowl_50.md" in err and "Searching the documents" in err and "--model" in err


def test_a_pipe_gets_the_first_token_before_the_second_is_sent(desk):
    script = desk.script(["One", seen := threading.Event(), " two"])
    # Its stdin is a pipe that stays open and empty, as under many scripts.
    with subprocess.Popen([ONTOKEN, "ask", script.message], stdin=PIPE, stdout=PIPE) as process:
        assert process.stdout.read(3) == b"One"
        seen.set()
        assert (process.stdout.read(), process.wait()) == (b" two\n", 0)


def test_a_terminal_gets_the_first_token_before_the_second_is_sent(desk):
    script = desk.script(["One", seen := threading.Event(), " two"])
    with terminal(script.message) as screen:
        assert "Searching the documents" in screen.until("One")
        seen.set()
        screen.until(" two\r\n")
        assert screen.process.wait() == 0


def test_stdout_holds_the_answer_alone_and_gated_tools_are_declined(desk, tmp_path):
    call = ("gated", {"ledger": str(tmp_path / "ledger"), "entry": "five"})
    code, out, err = ask(desk.script(["Let me.", ("chatter", {}), call], ["Done."]).message)
    assert (code, out) == (0, "Let me.\n\nDone.\n")
    assert "A tool's own print." in err and "Declined" in err
    assert entries(tmp_path / "ledger") == []


def test_a_tools_error_is_shown_to_whoever_runs_it(desk, tmp_path):
    call = ("note", {"ledger": str(tmp_path), "entry": "five"})
    code, out, err = ask(desk.script([call, ("slow", {})], ["Sorry."]).message)
    assert (code, out) == (0, "Sorry.\n") and "note: Error: IsADirectoryError: [Errno" in err
    assert "slow: Error: bad arguments" in err


@pytest.mark.parametrize(
    ("message", "code", "out", "note"),
    [
        ("whole", 0, "All at once.\n", ""),
        ("flaky", 0, f"Paris is\n{RESTART_MARK}It is Lyon.\n", ""),
        ("cut", 1, "Paris is\n", "Error: "),
        ("long", 0, "Too\n", "cut short"),
    ],
    ids=["whole", "flaky", "cut", "long"],
)
def test_how_an_answer_ends(desk, message, code, out, note):
    returned, printed, err = ask(message)
    assert (returned, printed) == (code, out) and note in err


@pytest.mark.parametrize(
    ("message", "code", "status"), [("cite", 0, "completed"), ("cut", 1, "failed")]
)
def test_json_is_the_reply_alone(desk, message, code, status):
    returned, out, _ = ask("--json", message)
    assert (returned, json.loads(out)["status"]) == (code, status)


@pytest.mark.parametrize("typed", [[], ["Sum", "up"]])
def test_stdin_is_the_question_or_is_added_to_it(typed):
    _, out, _ = ask("--model", "stub", "--json", *typed, stdin="\ufeffÅ\r\n公园\r\n".encode())
    assert json.loads(out)["message"] == "Sum up\n\n" * bool(typed) + "Å\n公园"


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "phrase"),
    [
        (["--model", "groq:m", "Hi"], b"", 1, "GROQ_API_KEY"),
        (["--model", "acme:m", "Hi"], b"", 1, "anthropic"),
        (["--docs", "no-such-folder", "Hi"], b"", 2, "no-such-folder"),
        (["--agent", "no-such-file.py", "Hi"], b"", 2, "no-such-file.py"),
        ([" "], b"", 2, "empty"),
        ([], b"\n", 2, "empty"),
        ([], "Hi".encode("utf-16"), 2, "UTF-8"),
        (["--model", "stub"], b"a" + b" " * 100_000 + b"b", 2, "100,000"),
    ],
    ids=["key", "provider", "folder", "file", "blank", "no stdin", "encoding", "long"],
)
def test_bad_input_gets_one_sentence(arguments, stdin, code, phrase):
    returned, out, err = ask(*arguments, stdin=stdin)
    assert (returned, out, err.count("\n")) == (code, "", 1) and phrase in err


@pytest.mark.parametrize("ending", ["ctrl-c", "closed pipe"])
def test_breaking_off_stops_the_turn_quietly(desk, ending):
    script = desk.script(["One", more := threading.Event(), " two", SILENCE])
    command = [ONTOKEN, "ask", script.message]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.read(3)
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            more.set()
        assert process.wait() == (130 if ending == "ctrl-c" else 1)
        assert b"Error" not in process.stderr.read()
    assert script.hung_up.wait(30)


def test_a_conversation_with_approvals_errors_and_ctrl_c(desk, tmp_path):
    ledger, typed_ahead = str(tmp_path / "ledger"), threading.Event()
    calls = [("gated", {"ledger": ledger, "entry": name}) for name in ("five", "fif\u202ety")]
    refunds = desk.script(["Let me.", typed_ahead, *calls], ["Done."])
    with terminal() as screen:

        def say(line):
            screen.until("> ")
            screen.type(line + "\n")

        say(refunds.message)
        screen.until("Let me.")
        screen.type("typed ahead\n")
        screen.until("typed ahead")
        typed_ahead.set()
        for shown, decision in [("'five'", "y\n"), ("'fif\\u202ety'", "\n")]:
            assert shown in screen.until("Approve? [y/N] ")
            screen.type(decision)
        say("cite")
        assert "[1] returns.md" in screen.until("[9] (no such source was given)")
        say("flaky")
        screen.until("Paris is\r\x1b[JIt is Lyon.")
        say("busy")
        screen.until("Error: The vendor is busy.")
        say(desk.script(["Step one", SILENCE]).message)
        screen.until("Step one")
        screen.process.send_signal(signal.SIGINT)
        say((last := desk.script(["Still here."])).message)
        screen.until("Still here.")
        screen.until("> ")
        screen.type("\x04")
        assert screen.process.wait() == 0
    assert entries(ledger) == ["five"]
    assert {"role": "assistant", "content": "Step one"} in last.requests[0]["messages"]


def test_another_folder_stays_under_the_agent_s_rule_of_who_may_see_what(tmp_path):
    (folder := tmp_path / "papers").mkdir()
    (folder / "open.md").write_text("The hotel desk opens at noon.")
    (folder / "secret.md").write_text("The hotel budget is 180 dollars.")
    (source := tmp_path / "copilot.py").write_text(
        "from ontoken.agent import Agent, Documents\n"
        "allow = lambda source, user: source != 'secret.md'\n"
        "agent = Agent(documents=Documents(__file__, allow=allow, embeddings=None))"
    )
    _, answer, _ = ask("--agent", source, "--docs", folder, "The hotel?")
    assert answer == "The hotel desk opens at noon. [1]\n"
