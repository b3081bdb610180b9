"""What every Python suite shares: the data that is not part of the project, and skipped tests."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("SPARSEG_SHARED", "../shared")).resolve() / "data"
    if not folder.exists():
        (pytest.fail if "SPARSEG_NO_SKIPS" in os.environ else pytest.skip)(f"{folder} is absent")
    return folder


def pytest_runtest_logreport(report):
    if report.skipped and "SPARSEG_SKIPPED" in os.environ:
        with open(os.environ["SPARSEG_SKIPPED"], "a") as skipped:
            print(f"{report.nodeid}: {report.longrepr[2]}", file=skipped)
