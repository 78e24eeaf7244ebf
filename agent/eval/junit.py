"""JUnit XML, for CI: a suite for each model, a test for each case."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from .results import RESULTS, Result, read_results, replacing
from .summary import Summary

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_junit(folder: Path, summaries: Sequence[Summary]) -> None:
    with replacing(folder / "junit.xml") as file:
        xml = XMLGenerator(file, "utf-8", short_empty_elements=True)
        xml.startDocument()
        _open(xml, "testsuites", name="ontoken", **_counts(summaries))
        for summary in summaries:
            _open(xml, "testsuite", name=summary.model, **_counts([summary]))
            for result in read_results(folder / RESULTS):
                if result.model == summary.model:
                    _test(xml, result)
            xml.endElement("testsuite")
        xml.endElement("testsuites")
        xml.endDocument()


def _counts(summaries: Sequence[Summary]) -> dict[str, object]:
    return {
        "tests": sum(each.total for each in summaries),
        "failures": sum(each.failed for each in summaries),
        "errors": sum(each.errors for each in summaries),
        "time": f"{sum(sum(each.latencies_ms) for each in summaries) / 1000:.3f}",
    }


def _test(xml: XMLGenerator, result: Result) -> None:
    seconds = f"{(result.latency_ms or 0) / 1000:.3f}"
    _open(xml, "testcase", classname=result.model, name=result.id, time=seconds)
    if not result.passed:
        tag = "error" if result.passed is None else "failure"
        _open(xml, tag, message=result.reason)
        xml.characters(_legal(f"Question: {result.question}\nAnswer: {result.text}"))
        xml.endElement(tag)
    xml.endElement("testcase")
    xml.ignorableWhitespace("\n")


def _open(xml: XMLGenerator, tag: str, **attributes: object) -> None:
    xml.startElement(tag, AttributesImpl({name: _legal(each) for name, each in attributes.items()}))


def _legal(value: object) -> str:
    return _NOT_IN_XML.sub("\ufffd", str(value))
