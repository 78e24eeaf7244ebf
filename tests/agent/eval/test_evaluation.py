import gc
import json
import threading
import weakref
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from ontoken.agent import Agent, BadInput, Documents, Redact
from ontoken.agent.eval import Summary, evaluate
from ontoken.agent.eval.runner import GIVE_UP_AFTER
from ontoken.providers import Stub
from ontoken.providers.errors import BadKey, Unavailable
from ontoken.providers.stub import Step
from tests.support import eventually, program


def question_in(messages):
    return messages[-1].content


def echo(messages, params):
    return Unavailable("It is down.") if question_in(messages) == "down" else question_in(messages)


def cases(*questions):
    return [{"id": n, "question": q, "expected": "yes"} for n, q in enumerate(questions, 1)]


def asked(model):
    questions = sorted(question_in(request.messages) for request in model.requests)
    model.requests.clear()
    return questions


def test_errors_are_counted_apart_but_never_meet_the_minimum(tmp_path):
    model = Stub(echo)
    done = evaluate(Agent(model), cases("yes", "no", "down"), out=tmp_path, min_pass_rate=0.5)
    rows = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [[row[name] for name in ("id", "passed", "text", "error")] for row in rows] == [
        ["1", True, "yes", None],
        ["2", False, "no", None],
        ["3", None, "", "It is down."],
    ]
    (summary,) = done.summaries
    assert (summary.passed, summary.failed, summary.errors, summary.pass_rate) == (1, 1, 1, 0.5)
    assert "passed 1 of 3 cases, under the minimum of 50%" in done.shortfalls[0]
    assert not any(request.streamed for request in model.requests)
    assert evaluate(Agent(model), cases("yes", "no"), min_pass_rate=0.5).ok
    assert not evaluate(Agent(model), cases("down")).ok


@pytest.mark.parametrize(
    ("passed", "failed", "interval"), [(81, 182, (0.2553, 0.3662)), (0, 20, (0, 0.1611))]
)
def test_the_interval_is_wilsons(passed, failed, interval):
    assert Summary("m", passed, failed).interval == pytest.approx(interval, abs=1e-4)


def test_what_a_case_leaves_to_the_collector_is_freed_as_the_run_goes(tmp_path):
    class Connection:
        def __init__(self):
            self.cycle = self

    left_open, most = weakref.WeakSet(), []

    def leaky(messages, params):
        left_open.add(Connection())
        most.append(len(left_open))
        return "yes"

    model = Stub(leaky)
    assert evaluate(Agent(model), cases(*["yes"] * 600), out=tmp_path, concurrency=1).ok
    assert max(most) < 400 and not gc.get_freeze_count()


def test_a_rerun_does_only_what_is_missing_errored_or_changed(tmp_path):
    agent = Agent(model := Stub(echo))
    evaluate(agent, cases("a", "b", "down", "d"), out=tmp_path)
    asked(model)
    changed = cases("a", "B", "down", "d", "e")
    changed[3]["expected"] = "d"
    done = evaluate(agent, changed, out=tmp_path)
    assert (asked(model), done.reused) == (["B", "d", "down", "e"], 1)
    assert [result.passed for result in done.results()] == [False, False, None, True, False]


def test_another_agents_results_are_kept_aside_and_never_mixed_in(tmp_path):
    first, second = Stub("yes"), Stub("no")
    for model, passed, questions in [
        (first, True, ["a"]),
        (second, False, ["a"]),
        (first, True, []),
        (second, False, []),
    ]:
        done = evaluate(Agent(model), cases("a"), out=tmp_path)
        assert ([result.passed for result in done.results()], asked(model)) == ([passed], questions)
    assert len((tmp_path / "earlier.jsonl").read_text().splitlines()) == 2


def test_another_judge_or_check_function_grades_again(tmp_path):
    def passed(said, limit):
        case = {"question": "q", "rubric": "Good", "python": lambda reply: len(reply.text) < limit}
        judge = Stub(json.dumps({"passed": said}))
        return evaluate(Agent(Stub("Hi")), [case], out=tmp_path, judge=judge).summaries[0].passed

    assert [passed(True, 5), passed(False, 5), passed(True, 1)] == [1, 0, 0]


def test_concurrency_is_reached_and_not_passed():
    together, running, peaks = threading.Barrier(4, timeout=30), [], []

    def model(messages, params):
        running.append(None)
        together.wait()
        peaks.append(len(running))
        together.wait()
        running.pop()
        return "yes"

    done = evaluate(Agent(Stub(model)), cases(*"abcdefghijkl"), concurrency=4)
    assert (done.summaries[0].passed, max(peaks)) == (12, 4)


def test_ctrl_c_keeps_what_ended_and_stops_what_runs(tmp_path):
    model = Stub("yes", Step(stall_after=0))

    def progress(done, total):
        if len(model.requests) == 2:
            with pytest.raises(BadInput, match="Another evaluation"):
                evaluate(Agent("stub"), ["q"], out=tmp_path)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(Agent(model), cases(*"abc"), out=tmp_path, concurrency=1, progress=progress)
    eventually(lambda: all(thread.name != "ontoken-eval" for thread in threading.enumerate()))
    assert json.loads((tmp_path / "results.jsonl").read_text())["id"] == "1"
    assert asked(model) == ["a", "b"]


def test_a_model_that_cannot_work_is_given_up():
    model = Stub(BadKey("The key is wrong."))
    done = evaluate(Agent(model), ["q"] * 100, concurrency=1)
    assert (len(model.requests), done.summaries[0].errors, done.ok) == (GIVE_UP_AFTER, 100, False)


def test_an_answer_that_json_cannot_hold_is_an_error():
    assert evaluate(Agent(Stub("half \ud83d", "yes")), cases("a", "b")).summaries[0].errors == 1


def test_streaming_records_the_first_token_and_gates_on_it(tmp_path):
    agent = Agent(Stub(Step("yes", wait=0.02)))
    (buffered,) = evaluate(agent, cases("a"), out=tmp_path).results()
    done = evaluate(agent, cases("a"), out=tmp_path, max_ttft_ms=10)
    (streamed,) = done.results()
    assert buffered.first_token_ms is None and streamed.first_token_ms >= 20
    assert "p95 first token" in done.shortfalls[0]
    assert evaluate(agent, cases("a"), out=tmp_path, max_ttft_ms=600_000).ok


def test_the_agents_own_store_stays_empty(tmp_path):
    agent = Agent("stub", store=tmp_path / "chats.sqlite")
    evaluate(agent, ["A question to look for"])
    agent.records.close()
    assert not any(b"to look for" in file.read_bytes() for file in tmp_path.glob("*.sqlite"))


def test_redacted_text_is_in_no_file(tmp_path):
    evaluate(Agent(Stub(echo), transforms=[Redact(r"sk-\w+")]), ["Is sk-abc mine?"], out=tmp_path)
    assert not any(b"sk-abc" in file.read_bytes() for file in tmp_path.iterdir())


def test_expected_answers_may_not_lie_among_the_documents(tmp_path):
    agent = Agent(documents=Documents(tmp_path, embeddings=None))
    with pytest.raises(BadInput, match="among the documents"):
        evaluate(agent, ["q"], out=tmp_path / "results")
    (tmp_path / "cases.csv").write_text("question,expected\nq,a")
    with pytest.raises(BadInput, match="among the documents"):
        evaluate(agent, tmp_path / "cases.csv")


MARKUP = "<img src=x onerror=\"document.title='ran'\">]]>\x1b&"


@pytest.fixture(scope="module")
def compared():
    questions = cases("yes", MARKUP, "down", "yes again")
    before = evaluate(Agent(Stub("no", "yes")), questions[:3], concurrency=1)
    models = {"echo": Stub(echo), "priced": Stub(Step("yes", cost_usd=0.002))}
    return evaluate(Agent(), questions, models=models, baseline=before.out)


def test_models_stand_side_by_side_against_a_baseline(compared):
    assert [dict(summary.changes) for summary in compared.summaries] == [
        {"fixed": 1, "broken": 1, "new": 1},
        {"fixed": 1, "new": 1},
    ]
    lines = [line.split() for line in str(compared).splitlines()]
    assert lines[:2] == [["echo", "priced"], ["Pass", "rate", "66.7%", "100%"]]
    assert ["Cost", "unknown", "$0.0080"] in lines and ["Broken", "1", "0"] in lines


def test_junit_has_a_suite_for_each_model(compared):
    echoed, priced = ElementTree.parse(compared.out / "junit.xml").getroot()
    assert [echoed.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "1"]
    assert [[each.tag for each in test] for test in echoed] == [[], ["failure"], ["error"], []]
    assert (priced.get("name"), len(priced)) == ("priced", 4)


def test_the_report_puts_changes_and_failures_first(compared):
    page = BeautifulSoup(compared.report.read_text("utf-8"), "html.parser")
    assert [each["id"] for each in page.select("h2")] == ["changes", "failed", "error", "passed"]
    assert [each.text for each in page.select(".id")] == ["2", "1", "2", "3", "1", "4"]
    assert [each.text for each in page.select(".card:has(.bars) h3")] == [
        "Latency",
        "Cost per case",
    ]


def test_the_report_flags_a_source_that_fails_only_its_second_use():
    model = Stub("Returns take 30 days [1]. Returns take 90 days [1].")
    agent = Agent(model, documents=lambda query: [("a.md", "Returns take 30 days.")])
    report = evaluate(agent, ["How long?"]).report.read_text("utf-8")
    assert "[1] a.md, which does not support it" in report


def test_the_report_shows_text_as_text_and_fetches_nothing(compared):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page, fetched = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(compared.report.as_uri())
        page.locator("summary").first.click()
        assert page.locator(".text").first.inner_text() == MARKUP
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert (page.title(), fetched) == ("Evaluation of Assistant", [compared.report.as_uri()])


def test_the_summary_names_the_first_failures(tmp_path):
    cases = [{"id": f"c{n}", "question": "Where?", "expected": "Paris"} for n in range(7)]
    lines = str(evaluate(Agent(Stub("In Lyon.")), cases, out=tmp_path)).splitlines()
    failures = [line for line in lines if line.startswith("Failed c")]
    assert len(failures) == 5
    assert failures[0].startswith("Failed c0 on stub: ")
    assert "Paris" in failures[0]
