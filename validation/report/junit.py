"""JUnit XML: a suite for each device, a test case for each check."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kernelproof.validation.report.model import Report
from kernelproof.validation.report.rows import Column, Row
from kernelproof.validation.report.wording import clipped, printable

_TALLIES = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_LONGEST_MESSAGE = 2000


def junit(report: Report) -> str:
    root = Element("testsuites", name="kernelproof")
    by_column: dict[Column, list[Row]] = defaultdict(list)
    for row in report.rows:
        by_column[row.column].append(row)
    for column, rows in sorted(by_column.items()):
        seconds = f"{sum(row.result.seconds for row in rows):.3f}"
        suite = SubElement(root, "testsuite", name=column.label, time=seconds)
        SubElement(SubElement(suite, "properties"), "property", name="device", value=column.device)
        suite.extend(map(_case, rows))
    conclusion = report.conclusion
    if conclusion.reasons or conclusion.kind == "nothing_ran":  # no single check accounts for these
        suite = SubElement(root, "testsuite", name="kernelproof")
        case = SubElement(suite, "testcase", classname="kernelproof", name="the run as a whole")
        SubElement(case, "error", message="; ".join([conclusion.headline, *conclusion.reasons]))
    for element in (root, *root):
        element.attrib |= {n: str(sum(1 for _ in element.iter(t))) for n, t in _TALLIES.items()}
    indent(root, "")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{printable(tostring(root, "unicode"))}\n'


def _case(row: Row) -> Element:
    result = row.result
    owner = f"{row.column.label}.{result.kernel or result.op}"
    case = Element("testcase", classname=owner, name=result.case, time=str(result.seconds))
    if row.state != "passed":
        message = clipped(result.message, _LONGEST_MESSAGE)
        first_line = message.partition("\n")[0]
        tag = "failure" if row.state == "failed" else "skipped"
        detail = SubElement(
            case, tag, type=result.outcome.value, message=f"{result.outcome}: {first_line}"
        )
        detail.text = f"{message}\nreplay: {row.replay}" if result.replay else None
    return case
