import os

import pytest

import polars_id3  # noqa: F401  (registers .id3)
from tests.tables import needs_reference

# Without it, scikit-learn skips one of its estimator checks.
os.environ["SCIPY_ARRAY_API"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--may-skip",
        choices=["anything", "reference", "nothing"],
        default="anything",
        help="Any other skip fails. 'reference' is the tests that need the reference data.",
    )


def _needs_reference(item):
    return needs_reference.mark in item.iter_markers()


def pytest_itemcollected(item):
    if _needs_reference(item):
        item.add_marker(pytest.mark.large)


def _judged(report, node):
    allowed = node.config.getoption("--may-skip")
    is_excused = allowed == "anything" or (allowed == "reference" and _needs_reference(node))
    if report.skipped and not is_excused and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"may not skip here: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector)
