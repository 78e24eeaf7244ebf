import json

import pytest

from ontoken.agent import Agent, BadInput, tool
from ontoken.agent.eval import evaluate
from ontoken.agent.eval.matching import contains
from ontoken.providers import Stub, ToolCall
from ontoken.providers.stub import Step


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("He had 136, then 36.", "36"),
        ("It is PARIS's river", "paris"),
        ("STRASSE", "Straße"),
        ("cafe\u0301", "café"),
        ("İstanbul", "istanbul"),
        ("**30**\u00a0days [1]", "30 days"),
        ("It’s 3–5", "it's 3-5"),
        ("from 3-5", "5"),
        ("It costs $5.", "$5"),
        ("Use C++.", "c++"),
        ("共有１３６次擒杀", "136 次"),
        ("丢了308分，24次", "308"),
        ("他拦截了四次球", "四次"),
        ("서울입니다", "서울"),
        ("เมืองหลวงคือกรุงเทพ", "กรุงเทพ"),
        ("See [1]", "[1]"),
        ("Four, two of them late", "Two."),
    ],
)
def test_found(answer, expected):
    assert contains(answer, expected)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        *((text, "36") for text in ["136", "360", "3.36", "36.5", "36,000", "-36", "有136次"]),
        ("fourteen", "four"),
        ("You can't", "can"),
        ("Москва", "моск"),
        ("भारतीय", "भारत"),
        ("Nobody knows [2].", "2"),
        ("2*3", "23"),
        ("10²", "102"),
        ("anything", "`"),
    ],
)
def test_not_found(answer, expected):
    assert not contains(answer, expected)


def graded(answer, case, judge=None, **settings):
    agent = Agent(Stub(answer), **settings)
    (result,) = evaluate(agent, [{"question": "How long?", **case}], judge=judge).results()
    return result


def policy(query):
    return [("policies/Returns.md", "Items can be returned within 30 days.")]


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ("expected", "30 days", "3"),
        ("contains", ["within", "30"], ["within", "60"]),
        ("not_contains", "60", "30"),
        ("equals", "within 30 days", "30 days"),
        ("not_equals", "30 days", "Within 30 days."),
        ("regex", r"\d+ days", "^30"),
        ("not_regex", "weeks?", "days?"),
        ("source", "returns.md", "turns.md"),
        ("python", lambda reply: reply.citations != [], lambda reply: len(reply.text) < 5),
    ],
)
def test_each_check_passes_and_fails(check, passing, failing):
    assert graded("Within 30 days [1].", {check: passing}, documents=policy).passed is True
    failed = graded("Within 30 days [1].", {check: failing}, documents=policy)
    assert (failed.passed, failed.error) == (False, None) and failed.reason


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ("In 30 days [1].", True),
        ("Never, sorry [1].", False),
        ("In 30 days [4].", False),
        ("Hm", False),
    ],
)
def test_citations_supported(answer, passed):
    assert graded(answer, {"citations_supported": True}, documents=policy).passed is passed


@pytest.mark.parametrize("answer", ["", Step("It is", finish_reason="length")])
def test_an_unfinished_answer_passes_nothing(answer):
    assert graded(answer, {"not_contains": "sorry"}).passed is False


@pytest.mark.parametrize(
    ("said", "passed"),
    [
        ('```json\n{"reason": "Polite.", "passed": true}\n```', True),
        ('{"reason": "Rude.", "passed": false}', False),
        ('{"passed": "false"}', None),
        ("It does not pass.", None),
    ],
)
def test_a_rubric_is_graded_by_the_judge(said, passed):
    judge = Stub(said)
    result = graded('Go "away"', {"rubric": "Is polite"}, judge)
    assert (result.passed, bool(result.error), result.text) == (passed, passed is None, 'Go "away"')
    asked = json.loads(judge.requests[0].messages[1].content)
    assert asked == {"question": "How long?", "answer": 'Go "away"', "rubric": "Is polite"}


def test_python_checks_come_from_a_file_beside_the_cases(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "rules.py").write_text(
        "LIMIT = 5\n"
        "def short(reply): return len(reply.text) < LIMIT\n"
        "def long(reply): assert len(reply.text) > LIMIT, 'too short'\n"
        "def broken(reply): return 1 / 0\n"
        "def silent(reply): pass\n"
    )
    rows = "".join(f"q,rules.py:{name}\n" for name in ("short", "long", "broken", "silent"))
    (tmp_path / "cases.csv").write_text("question,python\n" + rows)
    results = list(evaluate(Agent(Stub("Hi")), tmp_path / "cases.csv").results())
    assert [result.passed for result in results] == [True, False, None, None]
    assert "too short" in results[1].reason and "ZeroDivisionError" in results[2].error


@pytest.mark.parametrize(("allowed", "status"), [((), "declined"), (["refund"], "done")])
def test_a_gated_tool_runs_only_if_allowed(allowed, status):
    ran = []

    @tool(approval=True)
    def refund():
        ran.append("done")

    def model(messages, params):
        return ToolCall("1", "refund", {}) if messages[-1].role == "user" else "Handled."

    cases = [{"question": "q", name: "refund"} for name in ("tool_called", "tool_not_called")]
    called, not_called = evaluate(
        Agent(Stub(model), tools=[refund]), cases, allow_tools=allowed
    ).results()
    assert (called.passed, not_called.passed, called.tool_calls[0].status) == (True, False, status)
    assert len(ran) == 2 * len(allowed)


@pytest.mark.parametrize(
    ("case", "settings", "message"),
    [
        ({"sounds_like": "x"}, {}, 'Case 2: "sounds_like" is no check'),
        ({"tool_not_called": "refnd"}, {}, 'Case 2: the agent has no tool "refnd"'),
        ({"rubric": "Is polite"}, {}, "name a judge"),
        ({"python": lambda: True}, {}, "one argument"),
        ({}, {"allow_tools": ["refund"]}, "no tool"),
        ({}, {"min_pass_rate": 90}, "from 0 to 1"),
        ({}, {"concurrency": 0}, "concurrency"),
        ({}, {"baseline": "nowhere"}, "holds no results"),
        ({}, {"models": ["stub", "stub"]}, "Two of the models"),
    ],
)
def test_refused_before_anything_is_spent(case, settings, message):
    model = Stub()
    with pytest.raises(BadInput, match=message):
        evaluate(Agent(model), ["Fine?", {"question": "q", **case}], **settings)
    assert not model.requests
