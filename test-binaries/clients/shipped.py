"""Runs part of the test suite that a client ships, and compares its failures with the known ones.

It is also the pytest plugin of that run. It notes each outcome in a file, so that after a crash or a kernel's fault a
new process can go on with the next test.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SECONDS_PER_TEST = 600
RESTART = 99


def read_table(path):
    """Later lines replace earlier ones."""
    return dict(line.split("\t") for line in Path(path).read_text().splitlines())


KNOWN_FAILURES = read_table(HERE / "known_failures.tsv")


def check(target, pattern, folder):
    """Runs the tests in a file or folder whose names match."""
    path, root = folder / "outcomes", next(parent for parent in target.parents if parent.name == "site-packages")
    path.touch()
    environment = os.environ | {"PYTHONPATH": str(HERE), "SHIPPED_OUTCOMES": str(path), "SHIPPED_PATTERN": pattern}
    command = [sys.executable, "-m", "pytest", "-pshipped", "-pno:cacheprovider", "--capture=no", "-q", target]
    command += ["--tb=short", "--no-summary", "-pno:subtests"]
    command += ["--import-mode=importlib", "-oconsider_namespace_packages=true"]
    while True:
        before = len(read_table(path))
        status = subprocess.run([*command, "--rootdir", root], cwd=folder, env=environment, stdout=2).returncode
        if status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            break
        assert len(read_table(path)) > before, "the tests cannot start"
    outcomes = read_table(path)
    print(target.name, dict(Counter(outcomes.values())))
    known = KNOWN_FAILURES.keys() & outcomes.keys()
    assert {name for name, outcome in outcomes.items() if outcome == "failed"} == known


def note(name, outcome):
    with open(os.environ["SHIPPED_OUTCOMES"], "a") as outcomes:
        outcomes.write(f"{name}\t{outcome}\n")


def pytest_collection_modifyitems(items):
    done, pattern = read_table(os.environ["SHIPPED_OUTCOMES"]), os.environ["SHIPPED_PATTERN"]
    items[:] = [item for item in items if item.nodeid not in done and re.search(pattern, item.nodeid)]


def pytest_runtest_setup(item):
    if KNOWN_FAILURES.get(item.nodeid, "").startswith("Too slow"):
        pytest.fail("it would only run into the time limit")


reports = []


def pytest_runtest_logstart(nodeid):
    note(nodeid, "failed")
    reports.clear()
    signal.alarm(SECONDS_PER_TEST)


def pytest_runtest_logreport(report):
    reports.append(report)
    if report.failed:
        os.write(2, f"\nFAILED {report.nodeid}\n{report.longreprtext}\n".encode())


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report):
    """Warp's tests fail if anything is printed while they run, even a subtest's dot."""
    return report.outcome if report.when == "call" or report.failed else "", "", ""


def pytest_runtest_logfinish(nodeid):
    if not any(report.failed for report in reports):
        note(nodeid, "skipped" if reports[0].skipped or reports[-2].skipped else "passed")
    # Statuses from 700 on are faults, which last as long as the context.
    if ctypes.CDLL("libcuda.so.1").cuCtxSynchronize() >= 700:
        pytest.exit("a kernel faulted", RESTART)


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    """numba-cuda's tests use this, but its wheel does not ship it."""
    request.cls._dump_failed_filechecks = False
