"""Run each site three times: before its advice, after it, and again without it. What is finished is kept."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from batchcast.experiments.studies.slurm import lab
from batchcast.experiments.studies.slurm.loop.site import FINDING, Site

_URGENTLY = ("nice", "-n", "-10")  # a millisecond's delay is seconds on a lab's clock
_IN_MEMORY = "/dev/shm"  # and so is a write to a disk
_WEEKS_AHEAD = {"before": 2, "after": 5, "again": 5}  # a clock may not go back from the real one


def run_sites(folder: Path, names: list[str]) -> None:
    """All side by side. Each leaves its snapshots, and the finding that it followed, in snapshots/NAME."""
    print("The labs are running. They take about half an hour.", file=sys.stderr)
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(partial(_run_site, folder), names))


def _run_site(folder: Path, name: str) -> None:
    kept = folder / "snapshots" / name
    kept.mkdir(parents=True, exist_ok=True)
    _run_lab(folder, name, "before")
    if not (kept / FINDING).exists():
        _take_advice(kept, folder / "advice" / name, Site.named(name))
    _run_lab(folder, name, "after")
    _run_lab(folder, name, "again")


def _run_lab(folder: Path, name: str, run: str) -> None:
    snapshot = folder / "snapshots" / name / run
    if snapshot.exists():
        return
    today = datetime.now(UTC).date()
    monday = today + timedelta(weeks=_WEEKS_AHEAD[run], days=-today.weekday())
    finding = [str(snapshot.with_name(FINDING))] if run == "after" else []
    logs = folder / "logs" / name / run
    with TemporaryDirectory(dir=_IN_MEMORY) as home:
        Path(home).chmod(0o755)  # the lab's users run their scripts from it
        inside = [sys.executable, "-m", f"{__package__}._inside", home, name, str(monday), str(snapshot)]
        status = subprocess.call([*_URGENTLY, *lab.isolated([*inside, *finding])])
        shutil.copytree(Path(home, "log"), logs, dirs_exist_ok=True)
    if status:
        raise SystemExit(f"A lab failed. Its logs are in {logs}.")


def _take_advice(kept: Path, out: Path, site: Site) -> None:
    batchcast = Path(sys.executable).with_name("batchcast")
    subprocess.run([batchcast, "advise", kept / "before", "--out", out, "--workers", "1"], check=True)
    for finding in json.loads((out / "advice.json").read_text()):
        if any(key.startswith(site.finding) for key in finding["settings"]):
            (kept / FINDING).write_text(json.dumps(finding, indent=2) + "\n")
            return
    raise SystemExit(f"{out}: no finding changes a key that starts with {site.finding}")
