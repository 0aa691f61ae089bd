import os
import subprocess
import sys
from pathlib import Path

import pytest

# Most replays here are small enough to run uncompiled. Commands that tests start inherit this.
os.environ.setdefault("BATCHCAST_ALWAYS_COMPILE", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real logs and reference schedules."""
    if not os.environ.get("BATCHCAST_DATA"):
        pytest.skip("BATCHCAST_DATA is not set")
    return Path(os.environ["BATCHCAST_DATA"]).resolve()


@pytest.fixture
def batchcast(tmp_path):
    """Run the installed command in a scratch folder."""

    def call(*arguments):
        command = [Path(sys.executable).with_name("batchcast"), *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return call
