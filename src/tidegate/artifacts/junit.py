"""The results of unit tests as JUnit XML, which CI systems show."""

import re
from xml.etree import ElementTree

from tidegate.document.diagnostic import has_errors
from tidegate.document.render import as_text
from tidegate.plan.unit_tests import UnitTestResult, UnitTestRun

_NOT_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(pipeline: str, run: UnitTestRun) -> str:
    """Errors that kept the tests from running are a case of their own, so that the report is never green by default."""
    tests = list(run.tests)
    if has_errors(run.diagnostics):
        errors = tuple(item for item in run.diagnostics if item.severity == "error")
        tests.append(UnitTestResult("the pipeline's tests can be run", pipeline, "error", "", 0, 0.0, errors))
    statuses = [test.status for test in tests]
    totals = {
        "tests": str(len(tests)),
        "failures": str(statuses.count("failed")),
        "errors": str(statuses.count("error")),
        "time": f"{run.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", {"name": pipeline, **totals, "skipped": "0"})
    for test in tests:
        attributes = {"classname": test.transform, "name": test.name, "time": f"{test.seconds:.3f}"}
        if test.file:
            attributes |= {"file": test.file, "line": str(test.line)}
        case = ElementTree.SubElement(suite, "testcase", attributes)
        if test.status != "passed":
            first, tag = test.diagnostics[0], "failure" if test.status == "failed" else "error"
            ElementTree.SubElement(case, tag, message=first.message, type=first.rule).text = as_text(test.diagnostics)
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
