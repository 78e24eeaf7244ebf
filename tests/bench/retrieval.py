"""Search, quoting and citation checks on XQuAD: `python -m tests.bench.retrieval [FOLDER]`.

FOLDER has one subfolder for each language, with `docs/` and `cases.csv`. The citation cases are
generated from the articles and questions, or model-labelled (tests/support/claims.py).
"""

import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path

from ontoken.agent.citations import check_citations
from ontoken.agent.documents import Documents
from ontoken.agent.tables import read_tables
from ontoken.providers import Message, Params, Quote
from ontoken.providers.words import sentences
from tests.support import ROOT
from tests.support.claims import REWORDED, numbered

ASKING = re.compile(
    r"(?i)\b(?:how (?:many|much|long|old)|what|which|whom?|when|where)\b|多少|什么|哪[个些里一]?|谁"
)
NUMBER = re.compile(r"(?<![\d.,A-Za-z])\d+(?![\dA-Za-z]|[.,]\d)")


def report(**figures):
    print(json.dumps(figures), flush=True)


def percent(outcomes):
    return round(100 * sum(outcomes) / len(outcomes), 1)


def read_cases(path):
    [table] = read_tables(path, "question")
    return [dict(zip(table.headers, row.cells, strict=True)) for row in table.rows]


def holds(case, source):
    return source.source == case["source"] and case["expected"] in source.text


def measure_search(documents, cases, **labels):
    turns = [(case, numbered(documents.search(case["question"]))) for case in cases]
    answers = [
        Quote().complete([Message("user", case["question"], sources=sources)], Params()).text
        for case, sources in turns
    ]
    pairs = list(zip(turns, answers, strict=True))
    citations = [c for (_, sources), text in pairs for c in check_citations(text, sources)]
    report(
        **labels,
        questions=len(cases),
        first=percent([any(holds(case, s) for s in sources[:1]) for case, sources in turns]),
        first_five=percent([any(holds(case, s) for s in sources) for case, sources in turns]),
        longest_passage=max(len(s.text) for _, sources in turns for s in sources),
        quote_has_answer=percent([case["expected"] in text for (case, _), text in pairs]),
        longest_quote=max(map(len, answers)),
        quote_citations_supported=percent([c.status == "supported" for c in citations]),
    )
    return turns


def changed_number(claim, source, chance):
    """Half the time the new number is another of the same passage, which is harder to catch."""
    if not (numbers := list(NUMBER.finditer(claim))):
        return None
    old = chance.choice(numbers)
    nearby = sorted(set(NUMBER.findall(source.text)) - set(re.findall(r"\d+", claim)))
    new = str(int(old[0]) + chance.randint(1, 9))
    if nearby and chance.random() < 0.5:
        new = chance.choice(nearby)
    return claim[: old.start()] + new + claim[old.end() :]


def generated(turns):
    """Each answer's own sentence, and its question turned into a statement."""
    for case, sources in turns:
        if right := next((source for source in sources if holds(case, source)), None):
            stated = [s for s in sentences(right.text) if case["expected"] in s]
            if stated:
                yield "verbatim", re.sub(r"\[\d+\]", "", stated[0]), right, sources
            question = case["question"].rstrip("?？ ")
            # A question may bring a year of its own, which the passage does not bear out.
            grounded = all(number in right.text for number in re.findall(r"\d+", question))
            if grounded and (asking := ASKING.search(question)):
                claim = question.replace(asking[0], case["expected"], 1)
                yield "reworded", claim, right, sources


def model_labelled():
    documents = Documents(ROOT / "agent/demo/documents", embeddings=None)
    for original, claim in REWORDED:
        sources = numbered(documents.search(f"{original} {claim}"))
        yield "reworded", claim, next(s for s in sources if original in s.text), sources


def measure_verification(claims, **labels):
    chance = random.Random(5)
    outcomes = {}

    def judge(name, claim, cited, sources, true):
        status = check_citations(f"{claim} [{cited.number}]", sources)[-1].status
        outcomes.setdefault(name, []).append((status == "supported") == true)

    for kind, claim, right, sources in claims:
        judge(f"{kind}_accepted", claim, right, sources, True)
        if changed := changed_number(claim, right, chance):
            judge("changed_number_flagged", changed, right, sources, False)
        # Passages overlap, and one that shares a sentence with the right one is not wrong.
        own = set(sentences(right.text))
        if wrong := [source for source in sources if own.isdisjoint(sentences(source.text))]:
            judge("wrong_source_flagged", claim, chance.choice(wrong), sources, False)
            judge("flagged_without_right_source", claim, chance.choice(wrong), wrong, False)
    counts = {name: len(results) for name, results in outcomes.items()}
    report(**labels, **{name: percent(results) for name, results in outcomes.items()}, of=counts)


def main():
    measure_verification(model_labelled(), cases="model-labelled")
    data = Path(sys.argv[1]) if sys.argv[1:] else ROOT.parent / "shared/data/xquad"
    if not data.is_dir():
        report(skipped=f"{data} is missing")
    for path in sorted(data.glob("*/cases.csv")):
        cases, folder, language = read_cases(path), path.with_name("docs"), path.parent.name
        measure_search(Documents(folder, embeddings=None), cases, language=language, by="keyword")
        turns = measure_search(Documents(folder), cases, language=language, by="default")
        measure_verification(generated(turns), language=language, cases="generated")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["ONTOKEN_HOME"] = home
        main()
