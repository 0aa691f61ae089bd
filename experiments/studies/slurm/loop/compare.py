"""Set what batchcast predicts from a site's first snapshot beside what its later ones record."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.experiments import advise, load_scenario, sweep, verify
from batchcast.experiments.advising.folder import SCENARIO
from batchcast.experiments.advising.runner import AdviceResult
from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.studies.slurm.loop import recorded
from batchcast.experiments.studies.slurm.loop.site import FINDING, RUNS, Site
from batchcast.experiments.verifying.verification import Verification
from batchcast.workloads.units import MINUTE

_CHANGED = "changed"


@dataclass
class Loop:
    """One site's snapshots, and what today's batchcast makes of them."""

    kept: Path  # the folder of its snapshots, which has the site's name
    out: Path  # for results

    @cached_property
    def followed(self) -> dict[str, Any]:
        """The entry of advice.json that the lab followed."""
        return json.loads((self.kept / FINDING).read_text())

    @cached_property
    def advice(self) -> AdviceResult:
        return advise(self.kept / "before", out=self.out / "advice", workers=1)

    @property
    def scenario(self) -> Path:
        return self.advice.folder / SCENARIO

    @cached_property
    def replays(self) -> pd.DataFrame:
        """The first snapshot's replay as it is, and then with the change."""
        settings = {
            "sweep.variants": {_CHANGED: self.followed["settings"]},
            "advice": {"minimise": "wait_mean_s"},  # for energy, the sweep would add timeouts of its own
        }
        return sweep(self.scenario, settings=settings, out=self.out / "sweep", workers=1).means()

    @property
    def predicted(self) -> WaitRatio:
        return WaitRatio(*self.replays.loc[_CHANGED, ["wait_ratio", "wait_ratio_low", "wait_ratio_high"]])

    @cached_property
    def waits(self) -> dict[str, float]:
        """Slurm's mean wait in each run."""
        return dict(zip(RUNS, recorded.mean_waits(*(self.kept / run for run in RUNS)), strict=True))

    def real_ratio(self, run: str = "after") -> float:
        return self.waits[run] / self.waits["before"]

    @property
    def predicted_energy_ratio(self) -> float:
        before, after = self.replays["energy_kwh"]
        return after / before

    def real_energy_ratio(self, run: str = "after") -> float:
        """From the first submission to the last."""
        (nodes,) = load_scenario(self.scenario).cluster.nodes
        jobs = Site.named(self.kept.name).jobs()
        window = (jobs[0].submit, jobs[-1].submit)
        before = recorded.energy_kwh(self.kept / "before", nodes, window)
        return recorded.energy_kwh(self.kept / run, nodes, window) / before

    def verified(self, run: str) -> Verification:
        change = self.followed["settings"]
        return verify(self.scenario, trace=self.kept / run, change=change, out=self.out / run, workers=1)


def tables(loops: list[Loop]) -> str:
    """Those of docs/results/slurm.md."""
    sleeping = [loop for loop in loops if "power.policy" in loop.followed["settings"]]
    parts = [map(_wait_row, loops), map(_energy_row, sleeping), map(_verify_row, loops), map(_run_row, loops)]
    return "\n\n".join(_markdown(rows) for rows in map(list, parts) if rows)


def _wait_row(loop: Loop) -> dict[str, str]:
    value, low, high = loop.predicted
    real = loop.real_ratio()
    same = [finding for finding in loop.advice.findings if finding.settings == loop.followed["settings"]]
    return {
        "site": loop.kept.name,
        "finding": loop.followed["title"].partition(", to ")[0],
        "advised": "no" if not same else "clear" if same[0].clear else "unsure",
        "wait before, min": _minutes(loop.waits["before"]),
        "its replay": _minutes(loop.replays["wait_mean_s"].iloc[0]),
        "predicted ratio": f"{value:.2f}",
        "range": f"{low:.2f} to {high:.2f}",
        "real ratio": f"{real:.2f}" if low <= real <= high else f"**{real:.2f}**",
        "unchanged": f"{loop.real_ratio('again'):.2f}",
    }


def _energy_row(loop: Loop) -> dict[str, str]:
    off = recorded.times_off(loop.kept / "after")
    last_submit = Site.named(loop.kept.name).jobs()[-1].submit
    return {
        "site": loop.kept.name,
        "predicted saving": f"{1 - loop.predicted_energy_ratio:.1%}",
        "real saving": f"{1 - loop.real_energy_ratio():.1%}",
        "unchanged": f"{1 - loop.real_energy_ratio('again'):z.1%}",
        "predicted boots": f"{loop.replays.at[_CHANGED, 'boots']:.0f}",
        "real boots": f"{off['end'].between(0, last_submit).sum()}",
    }


def _verify_row(loop: Loop) -> dict[str, str]:
    row = {"site": loop.kept.name}
    for run, title in (("after", "changed"), ("again", "unchanged")):
        found = loop.verified(run)
        row[f"{title}: resembles"] = found.resembles
        row[f"{title}: by waits alone"] = found.resemblance.answer if found.resemblance else ""
    return row


def _run_row(loop: Loop) -> dict[str, str]:
    site = Site.named(loop.kept.name)
    started = [recorded.started_jobs(loop.kept / run) for run in RUNS]
    delays = pd.concat(recorded.delays(loop.kept / run, site) for run in RUNS) / MINUTE
    return {
        "site": loop.kept.name,
        "days": f"{site.days}",
        "jobs started": ", ".join(str(len(jobs)) for jobs in started),
        "submitted late, min": f"{delays['submit'].mean():.1f}, at most {delays['submit'].max():.0f}",
        "ran longer, min": f"{delays['runtime'].mean():.1f}, at most {delays['runtime'].max():.0f}",
    }


def _minutes(seconds: float) -> str:
    return f"{seconds / MINUTE:.{0 if seconds >= 10 * MINUTE else 1}f}"


def _markdown(rows: list[dict[str, str]]) -> str:
    rules = ["--:" if cell.lstrip("*-")[:1].isdigit() else "---" for cell in rows[0].values()]
    lines = [f"| {' | '.join(cells)} |" for cells in (rows[0], *(row.values() for row in rows))]
    return "\n".join([lines[0], f"|{'|'.join(rules)}|", *lines[1:]])
