"""A pytest plugin: say which tests were skipped for want of a program or a right, and under CI=true fail for it."""

import os
import re

import pytest

NEEDS = {
    "Chromium": "chromium|browser",
    "PostgreSQL": "postgres",
    "promtool": "promtool",
    "Postfix and root": "postconf",
    "Dovecot and root": "dovecot",
    "Linux, root and iproute2": "network namespaces|another process's files",
}


def _skipped(reporter):
    reasons = [report.longrepr[2] for report in reporter.stats.get("skipped", ())]
    counts = {name: sum(bool(re.search(words, why, re.I)) for why in reasons) for name, words in NEEDS.items()}
    return {name: count for name, count in counts.items() if count}


def in_ci():
    return os.environ.get("CI") == "true"


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if in_ci() and reporter and _skipped(reporter):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    for name, count in _skipped(terminalreporter).items():
        verdict = "In CI that is a failure." if in_ci() else "Provide that to run them."
        terminalreporter.write_line(f"Skipped {count} tests that need {name}. {verdict}", yellow=True)
