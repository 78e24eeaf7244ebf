import json

import openpyxl
import pytest

from ontoken.agent import BadInput
from ontoken.agent.eval.cases import read_cases

ROWS = [["007", "Où, and\nwhen?", "1.50"], ["8", 'Say "no"', "no"], ["9", "Anything?", ""]]
READ = [(id, question, [expected] if expected else []) for id, question, expected in ROWS]
CSV = 'id,question,expected\n007,"Où, and\nwhen?",1.50\n8,"Say ""no""",no\n9,Anything?,\n'
YAML = """
- id: 007
  question: |
    Où, and
    when?
  expected: 1.50
- {id: 8, question: Say "no", expected: no}
- id: 9
  question: Anything?
  expected:
"""
JSONL = (
    '{"id": "007", "question": "Où, and\\nwhen?", "expected": 1.50}\n\n'
    '{"id": 8, "question": "Say \\"no\\"", "expected": "no", "notes": {"by": "QA"}}\n'
    '{"id": 9, "question": "Anything?", "expected": null}'
)


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cases(tmp_path / name)

    return read


def plain(cases):
    return [(case.id, case.question, [check.value for check in case.checks]) for case in cases]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cases.csv", CSV),
        ("cases.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("cases.csv", CSV.encode("cp1252")),
        ("cases.txt", CSV.replace(",", "\t").replace("\t and", ", and").encode("utf-16")),
        ("CASES.CSV", "Cases;;\n\n" + CSV.replace(",", ";").replace("; and", ", and") + ";;\n"),
        ("cases.csv", CSV.replace("id,question,expected", "ID, Question ,Expected")),
        ("cases.csv", CSV.replace("\n9,", "\nid,question,expected\n9,")),
        ("cases.yaml", YAML),
        ("cases.yml", "cases:" + YAML),
        ("cases.jsonl", JSONL.encode("utf-8-sig")),
    ],
)
def test_every_way_of_saving_gives_the_same_cases(read, name, content):
    assert plain(read(name, content)) == READ


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["id", "question", "expected"],
        ["007", ROWS[0][1], 1.5],
        [8, *ROWS[1][1:]],
        ROWS[2],
    ]:
        book.active.append(row)
    book.active["C2"].number_format = "0.00"
    book.create_sheet("Read me").append(["Nothing to ask here"])
    book.save(tmp_path / "cases.xlsx")
    assert plain(read_cases(tmp_path / "cases.xlsx")) == READ


def test_made_up_ids_are_distinct_and_survive_new_rows():
    before = [case.id for case in read_cases(["a", "b", "a"])]
    assert len(set(before)) == 3
    assert [case.id for case in read_cases(["new", "a", "b", "a"])][1:] == before


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", "question,contains,Contains\nq,a,b"),
        ("c.yaml", "- question: q\n  contains: a\n  contains: b"),
        ("c.yaml", "- question: q\n  contains: [a, b]"),
        ("c.jsonl", '{"question": "q", "contains": "a", "contains": "b"}'),
        ("c.jsonl", json.dumps({"question": "q", "contains": ["a", "b"]})),
    ],
)
def test_a_repeated_check_keeps_every_value(read, name, content):
    assert plain(read(name, content))[0][2] == ["a", "b"]


def test_a_column_of_ones_own_is_named_and_left(read, caplog):
    assert plain(read("c.csv", "id,question,owner,expected\n1,q,Sam,a")) == [("1", "q", ["a"])]
    assert '"owner"' in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "question,expected\na,b\n,c", "Row 3 of c.csv: there is no question"),
        (
            "c.csv",
            "id,question\n1,a\n1,b",
            'Row 2 of c.csv and Row 3 of c.csv both have the id "1"',
        ),
        ("c.csv", "question,expected\na, b,c", "Row 2.* has 3 cells"),
        ("c.csv", "question,expcted\na,b", 'column "expcted".*"expected"'),
        ("c.csv", "question,Right answer\na,b", 'column "Right answer".*"expected"'),
        ("c.csv", "question,sounds_like\na,b", 'column "sounds_like"'),
        ("c.csv", "question,contains,must_not_contain\na,b,c", '"not_contains"'),
        ("c.csv", "question,regex\na,(", "Row 2 of c.csv: the regex"),
        ("c.csv", "prompt\na", 'column named "question"'),
        ("c.csv", "question\n", "has no cases"),
        ("c.yaml", "", "has no cases"),
        ("c.yaml", "- question: a\n- question: b\n  contians: c", 'Line 2.*mean "contains"'),
        ("c.yaml", "- question: a: b", "Line 1 of c.yaml is not valid YAML"),
        ("c.yaml", "- question: a\n  expected: {b}", "Line 1.*expected must be text"),
        ("c.yaml", "question: a\nquestion: b", "more than one question"),
        ("c.yaml", "- question: a\n  python: gone.py:f", "must be FILE.py:FUNCTION"),
        ("c.yaml", "- question: a\n  citations_supported: maybe", "true or false"),
        pytest.param("c.yaml", "[" * 5000, "not valid YAML", id="deep"),
        ("c.jsonl", '{"question": "a"}\n{"question": ', "Line 2 of c.jsonl is not one whole"),
        ("c.jsonl", '{"question": "\\ud83d"}', "not valid Unicode"),
        ("c.jsonl", "[1]", "Line 1 of c.jsonl is not a case"),
        ("c.xls", "", "save cases as"),
    ],
)
def test_a_fault_is_named_with_its_place(read, name, content, message):
    with pytest.raises(BadInput, match=message):
        read(name, content)
