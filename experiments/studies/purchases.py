"""How near `plan` comes to the best purchase, at made-up sites that are small enough to try them all.

python -m batchcast.experiments.studies.purchases [--first SEED] [--sites N]
"""

import tempfile
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import typer

from batchcast.experiments import load_scenario, plan
from batchcast.experiments.advising.planning.catalogue import Catalogue, Machine, Mix
from batchcast.experiments.advising.planning.futures import Future, Outlook
from batchcast.experiments.advising.planning.keys import PlanTable
from batchcast.experiments.advising.planning.offers import catalogue_of
from batchcast.experiments.advising.planning.search import as_mixes
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.studies.made_up.buyers import buyer
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.workloads.records import from_frame

_JOBS = {3: 4_000, 4: 3_200, 5: 2_800}  # by the number of offers, so that there are some hundreds of mixes
_DAYS = 28
_YEARS = 2
_DRAWS = 2
_FRESH_DRAWS = range(100, 106)


def every_mix(catalogue: Catalogue, budget: float) -> list[Mix]:
    """All that the budget allows."""
    mixes = np.array(list(product(*(range(int(budget // price) + 1) for price in catalogue.prices))))
    return as_mixes(mixes[catalogue.allows(mixes, budget)])


def mean_wait(catalogue: Catalogue, outlook: Outlook, mix: Mix, futures: list[Future]) -> float:
    """Over these futures, by plain replays."""
    today = catalogue.machine.scenario
    waits = []
    for future in futures:
        settings = catalogue.settings(mix) | outlook.settings(today, future)
        replay = prepare(today, trace=catalogue.machine.workload, settings=settings, causes=False)
        replay.simulate()
        waits.append(replay.metrics()["wait_mean_s"])
    return fmean(waits)


def judge(_: None, seed: int, jobs: int | None = None) -> dict[str, Any]:
    """The share of the best gain that the choice gets at one site, beside two rules of thumb."""
    offers = 3 + seed % 3
    tables, log = buyer(seed, jobs or _JOBS[offers], _DAYS, offers)
    tables["plan"] |= {"years": _YEARS, "draws": _DRAWS}
    with tempfile.TemporaryDirectory() as folder:
        first = plan(tables, trace=log, out=folder, workers=1).options[0]
    choice = tuple(first["buy"].values())

    table = PlanTable(**tables["plan"])
    assert table.budget
    scenario = load_scenario(tables).without("plan")
    catalogue = catalogue_of(table, Machine(scenario, from_frame(log), is_stated=True), scenario)
    outlook = Outlook(table.years, table.draws, table.growth, table.growth_of)
    waits = {
        mix: mean_wait(catalogue, outlook, mix, outlook.everything)
        for mix in every_mix(catalogue, table.budget)
    }
    best = min(waits, key=waits.__getitem__)
    worth = np.zeros((1, len(choice)))
    worth[0, :3] = catalogue.prices[:3] * [group.count for group in catalogue.machine.groups]
    rivals = {
        "plan": choice,
        "one offer": min((mix for mix in waits if np.count_nonzero(mix) == 1), key=waits.__getitem__),
        "as today": as_mixes(catalogue.fullest(worth / worth.sum(), table.budget))[0],
    }

    def gains(waits: dict[Mix, float]) -> dict[str, float]:
        nothing = waits[catalogue.nothing]
        return {name: (nothing - waits[mix]) / (nothing - waits[best]) for name, mix in rivals.items()}

    fresh = [Future(year, draw) for year in range(1, _YEARS + 1) for draw in _FRESH_DRAWS]
    later = {
        mix: mean_wait(catalogue, outlook, mix, fresh) for mix in {catalogue.nothing, best, *rivals.values()}
    }
    return {
        "seed": seed,
        "mixes": len(waits),
        "wait over the best's": waits[choice] / waits[best],
        **gains(waits),
        **{f"{name}, fresh draws": gain for name, gain in gains(later).items()},
    }


def main(first: int = 100, sites: int = 18) -> None:
    """Print each site's figures, and their least, median and most."""
    with open_workers(None, in_process=True) as pool:
        table = pd.DataFrame(pool.map(judge, range(first, first + sites))).set_index("seed")
    typer.echo(pd.concat([table, table.agg(["min", "median", "max"])]).round(3).to_string())


if __name__ == "__main__":
    typer.run(main)
