"""How often `verify` is right: python -m batchcast.experiments.studies.verifying [FIRST_SEED LAST_SEED]

Each made-up site is calibrated on its first four weeks. Its own scheduler then runs the next four, once as
they were and once with each change. `verify` gets each of those logs, without being told which it is.
"""

import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from batchcast.experiments import calibrate, verify
from batchcast.experiments.studies.made_up import Site, make_site
from batchcast.experiments.studies.made_up.rules import UserLimit
from batchcast.experiments.verifying.resemblance import RECORDED, SIDES, UNDECIDED, WITH, WITHOUT
from batchcast.experiments.verifying.verification import Verification
from batchcast.workloads.units import DAY, WEEK

SEEDS = range(50, 70)  # the thresholds were chosen on seeds 0 to 29
_SINCE = 4 * WEEK
_WARM_UP = WEEK
_SIZE_PRIORITY = 3 * DAY  # the waiting that it costs a job to ask for the whole machine
_MAX_AGE = 30 * DAY


class Change(NamedTuple):
    name: str
    site: Site  # as it is with the change
    settings: dict[str, Any]


def changes(site: Site) -> Iterator[Change]:
    """More nodes, and a limit and a priority where the site has none."""
    nodes = round(1.25 * site.nodes)
    yield Change("a quarter more nodes", replace(site, nodes=nodes), {"cluster.nodes.0.count": nodes})

    if {"user_limit", "changed_limit"}.isdisjoint(site.causes):
        mean_jobs = site.log.groupby("user")["runtime"].sum() / site.span
        most = math.ceil(3 * mean_jobs.max())  # it bites in bursts, but the heaviest user keeps up
        rules = replace(site.rules, user_limits=(UserLimit(jobs=most),))
        yield Change(
            "a limit on each user's jobs", replace(site, rules=rules), {"scheduler.max_jobs_per_user": most}
        )

    if {"fair_share", "size_priority"}.isdisjoint(site.causes):
        slots = site.nodes * site.rules.node_slots
        rules = replace(site.rules, seconds_per_slot=-_SIZE_PRIORITY / slots)
        keys = {"order": "multifactor", "favor_small": True, "fair_share_weight": 0, "max_age": _MAX_AGE}
        keys |= {"age_weight": _MAX_AGE, "size_weight": _SIZE_PRIORITY}
        settings = {f"scheduler.{key}": value for key, value in keys.items()}
        yield Change("small jobs first", replace(site, rules=rules), settings)


def verifications(seed: int, folder: Path) -> Iterator[tuple[str, str, Verification]]:
    """Each change's name, the side that the site is really on, and what `verify` finds."""
    site = make_site(seed, days=2 * _SINCE // DAY)
    earlier = folder / "earlier.csv"
    site.log[site.log["submit"] < _SINCE].to_csv(earlier, index=False)
    scenario = calibrate(site.scenario, trace=earlier, workers=1, effort=0.3).scenario
    for change in changes(site):
        for truth, log in ((WITHOUT, site.log), (WITH, change.site.log)):
            later = log[log["submit"] >= _SINCE - _WARM_UP]
            found = verify(scenario, trace=later, change=change.settings, since=_WARM_UP, out=folder / "out")
            yield change.name, truth, found


def grade(answer: str, truth: str) -> str:
    if answer not in SIDES:
        return answer
    return "right" if answer == truth else "wrong"


def main() -> None:
    seeds = range(int(sys.argv[1]), int(sys.argv[2]) + 1) if len(sys.argv) > 1 else SEEDS
    rows = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            for name, truth, found in verifications(seed, Path(scratch)):
                assert found.resemblance
                answers = {"verdict": found.resembles, "waits alone": found.resemblance.answer}
                answers["direct evidence"] = found.shown or "none"
                means = found.waits[[*SIDES, RECORDED]].mean()
                gaps = (means[list(SIDES)] - means[RECORDED]).abs()
                answers["the nearer mean wait"] = str(gaps.idxmin()) if gaps.nunique() > 1 else UNDECIDED
                grades = {method: grade(answer, truth) for method, answer in answers.items()}
                rows.append({"change": name, "made": truth == WITH, **grades})
    table = pd.DataFrame(rows)
    for method in table.columns[2:]:
        print(pd.crosstab([table["change"], table["made"]], table[method], margins=True), end="\n\n")


if __name__ == "__main__":
    main()
