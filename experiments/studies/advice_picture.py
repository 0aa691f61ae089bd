"""Redraw docs/images/advice.png, the top of the advice for Mason's log.

    python -m batchcast.experiments.studies.advice_picture docs/images/advice.png

It needs Chromium on the PATH, and the logs in BATCHCAST_DATA.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from batchcast.experiments import advise
from batchcast.experiments.studies import LOG_SCENARIOS

_SIZE = (1_000, 1_266)  # pixels: the headline and two findings
_COLOURS = 64
_QUIET = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


def chromium(option: str, page: Path, *more: str) -> str:
    """Open a page in Chromium, with a profile of its own, and return what that prints."""
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it won't start otherwise
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *_QUIET, *as_root, f"--user-data-dir={profile}", option, *more, page.as_uri()]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout


def main(picture: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        page = advise(LOG_SCENARIOS / "mason.toml", out=Path(scratch, "advice"), workers=1).report
        shot = Path(scratch, "shot.png")
        chromium(f"--screenshot={shot}", page, "--window-size={},{}".format(*_SIZE))
        Image.open(shot).convert("RGB").quantize(_COLOURS).save(picture, optimize=True)


if __name__ == "__main__":
    main(sys.argv[1])
