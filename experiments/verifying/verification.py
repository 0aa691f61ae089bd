"""What `verify` finds: both replays' figures beside the recorded ones, and the side that the site is on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.verifying.evidence import Evidence
from batchcast.experiments.verifying.resemblance import NEITHER, UNDECIDED, WITH, Resemblance

REPORT = "report.html"
FIGURES = "verify.json"

Figures = dict[str, float | None]  # one metric: without the change, with it, and as recorded


@dataclass(frozen=True)
class Verification:
    """What `verify` found, and where it wrote it."""

    change: dict[str, Any]
    metrics: dict[str, Figures]
    wait_ratio: WaitRatio | None  # None if no job waits without the change
    waits: pd.DataFrame  # a row for each job that is compared, with its wait on each side and as recorded
    resemblance: Resemblance | None  # None if the replays follow the recorded starts
    evidence: list[Evidence]
    warnings: list[str]
    notes: list[str]
    folder: Path = Path()

    @property
    def shown(self) -> str | None:
        """The side that the direct evidence shows, if there is any and it agrees."""
        sides = {each.side for each in self.evidence}
        return sides.pop() if len(sides) == 1 else None

    @property
    def was_made(self) -> bool | None:
        """Whether direct evidence shows that the change was made. None without such evidence."""
        return None if self.shown is None else self.shown == WITH

    @property
    def resembles(self) -> str:
        """The replay that the site resembles: "with", "without", "neither" or "undecided"."""
        if self.evidence and not self.shown:
            return NEITHER
        if self.resemblance is None:
            return self.shown or UNDECIDED
        by_waits = self.resemblance.answer
        if not self.shown:
            return by_waits
        return self.shown if by_waits in (self.shown, UNDECIDED) else NEITHER

    @property
    def report(self) -> Path:
        """The page."""
        return self.folder / REPORT
