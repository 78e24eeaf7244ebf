import json
import os
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from ontoken.server.cli.eval import evaluate
from tests.support import ONTOKEN, eventually, shared
from tests.support.upstream import OpenAI


class Echo(BaseHTTPRequestHandler):
    """Answers with the question, unless the test's `refuse(question)` gives a status."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question = body["messages"][-1]["content"]
        self.server.asked.append((question, time.monotonic()))
        status, retry_after = self.server.refuse(question) or (200, "0")
        answer = OpenAI().whole(question, 1) if status == 200 else {"error": {"message": "No"}}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.asked, server.refuse, server.handle_error = [], lambda _: None, lambda *_: None
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


COMMAND = [ONTOKEN, "eval", "cases.csv", "--model", "openai-chat:m", "--out", "out"]


def run(*arguments, command=COMMAND):
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def write_cases(folder, questions):
    rows = "".join(f'"{question}",q\r\n' for question in questions)
    (folder / "cases.csv").write_bytes(f"question,expected\r\n{rows}".encode("utf-8-sig"))


def rows(folder):
    return [json.loads(line) for line in (folder / "out/results.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_a_killed_run_goes_on_with_only_what_is_left(provider, tmp_path, ending):
    questions = [
        "q 1",
        "q twice",
        "q 3",
        "q two\nlines",
        "q 5",
        "q 6",
        "q 7",
        "q twice",
        "q 9",
        "q 10",
    ]
    write_cases(tmp_path, questions)
    released = threading.Event()

    def refuse(question):
        if question == "q 7":
            released.wait(60)
        return (400, "0") if question == "q 3" else None

    provider.refuse = refuse
    with subprocess.Popen(
        [*COMMAND, "--concurrency", "1"],
        stderr=subprocess.PIPE,
    ) as process:
        eventually(lambda: len(provider.asked) == 7, 90)
        process.send_signal(getattr(signal, ending))
        assert (b"--out out" in process.stderr.read()) == (ending == "SIGINT")
    released.set()
    assert process.returncode != 0 and len(rows(tmp_path)) == 6
    results = tmp_path / "out/results.jsonl"
    os.truncate(results, results.stat().st_size - 40)

    provider.asked, provider.refuse = [], lambda _: None
    assert run().returncode == 0
    assert sorted(question for question, _ in provider.asked) == sorted(["q 3", *questions[5:]])
    assert [(row["text"], row["passed"]) for row in rows(tmp_path)] == [
        (q, True) for q in questions
    ]
    assert len({row["id"] for row in rows(tmp_path)}) == 10


def test_a_rate_limit_is_waited_out_or_reported_as_an_error(provider, tmp_path):
    write_cases(tmp_path, [f"q {n}" for n in range(1, 7)])
    once = {"q 4": (429, "2")}
    provider.refuse = lambda question: (429, "0") if question == "q 5" else once.pop(question, None)
    done = run("--min-pass-rate", "100%")
    first, second = (at for question, at in provider.asked if question == "q 4")
    assert second - first >= 2
    assert [row["passed"] for row in rows(tmp_path)] == [True, True, True, True, None, True]
    assert "429" in rows(tmp_path)[4]["error"]
    assert done.returncode == 1 and "passed 5 of 6 cases" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 0),
        (["--min-pass-rate", "0.5"], 0),
        (["--min-pass-rate", "51%"], 1),
        (["--min-pass-rate", "most"], 2),
        (["--max-ttft", "600s"], 0),
        (["--max-ttft", "0.001ms"], 1),
        (["--model", "stub", "--min-pass-rate", "0.5"], 1),
    ],
)
def test_exit_codes(provider, tmp_path, arguments, code):
    write_cases(tmp_path, ["q", "other"])
    assert CliRunner().invoke(evaluate, [*COMMAND[2:], *arguments]).exit_code == code


def test_nothing_run_is_no_success(provider, tmp_path):
    write_cases(tmp_path, ["q"])
    provider.refuse = lambda _: (401, "0")
    done = CliRunner().invoke(evaluate, COMMAND[2:])
    assert done.exit_code == 1 and "OPENAI_API_KEY" in done.stdout


def test_a_chain_in_the_variable_is_one_model(provider, tmp_path):
    write_cases(tmp_path, ["q"])
    CliRunner(env={"ONTOKEN_MODEL": "stub, quote"}).invoke(evaluate, ["cases.csv", "--out", "out"])
    assert [row["model"] for row in rows(tmp_path)] == ["stub, quote"]


def test_a_bad_file_is_one_sentence_and_costs_nothing(provider, tmp_path):
    write_cases(tmp_path, ["q", ""])
    done = run()
    assert (done.returncode, done.stderr) == (
        2,
        "Error: Row 3 of cases.csv: there is no question.\n",
    )
    assert not provider.asked


def test_xquad_runs_whole(tmp_path):
    folder, agent = shared("data/xquad/en"), tmp_path / "agent.py"
    agent.write_text(
        "from ontoken.agent import Agent, Documents\n"
        f"agent = Agent(documents=Documents({str(folder / 'docs')!r}, embeddings=None))"
    )
    done = run(
        "--agent", agent, "--out", tmp_path / "out", command=[ONTOKEN, "eval", folder / "cases.csv"]
    )
    outcomes = [row["passed"] for row in rows(tmp_path)]
    assert (done.returncode, len(outcomes), outcomes.count(None)) == (0, 612, 0)
    assert outcomes.count(True) > 450
