"""No scenario that validates ends in a traceback, through `run`, `sweep` and `report`.

Keys come from the scenario's models and the plug-ins' parameters, so new ones are covered as they are added.
For a longer search, set BATCHCAST_SEEDS to a range such as 100-600.
"""

import copy
import os
import re
from functools import partial
from typing import Annotated, get_args, get_origin

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from batchcast.experiments import report, run
from batchcast.experiments.cli.run import _show
from batchcast.experiments.cli.sweep import _show as show_sweep
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios.scenario import Scenario, load_scenario
from batchcast.experiments.sweeps import runner
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.policies import plugins
from batchcast.policies.parameters import parameters as parameters_of
from batchcast.workloads.errors import InputError, RunError

SEEDS = range(*map(int, os.environ.get("BATCHCAST_SEEDS", "0-12").split("-")))
NAMES = ["a", "b"]  # of the log's users, accounts, partitions and QOS, and of the node groups
VALUES = [
    *(0, 1, 2, 3, 4, 8, 0.5, 0.99, -1, True, False),
    *("2min", "1h", "3h", "10h", "2d", "1GiB", "64GiB"),
    *(*NAMES, "other", "n[1-4]", [], ["a"], NAMES, [0, 1], {"a": 1}, {"a": "1h", "b": 0}),
    *({"user": "a"}, {"cores": {"max": 2}}, [[0, 50], [1, 200]], [["1h", 1], ["3h", 0.5]]),
]
# These would read other files, start processes, or are drawn apart.
LEFT_ALONE = {"trace", "format", "columns", "workers", "policy", "predictor", "sweep", "advice", "expect"}
GOALS = ["energy_kwh", "wait_mean_s", "wait_p95_s", "cost", "memory_waste_gib_h", "boots", "lost_work_share"]


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def write_log(rng, file):
    count = pick(rng, [1, 3, 60, 60, 60])
    submit = np.sort(rng.integers(0, 40_000, count)) + pick(rng, [0, 1_700_000_000])
    runtime = rng.integers(1, 5_000, count)
    log = pd.DataFrame({"submit": submit, "runtime": runtime, "cores": rng.choice([1, 1, 2, 4, 8], count)})
    optional = {
        "start": submit + rng.integers(0, 3_000, count),
        "time_limit": runtime * rng.choice([0.5, 1, 3], count),
        "memory_requested_mib": rng.choice([500, 4_000], count),
        "memory_peak_mib": rng.choice([100, 900, 3_000], count),
        "gpus": rng.choice([0, 0, 0, 1], count),
        **{name: rng.choice(NAMES, count) for name in ("user", "account", "partition", "qos")},
    }
    log.assign(**{name: each for name, each in optional.items() if rng.random() < 0.75}).to_csv(
        file, index=False
    )


def parts_of(hint):
    """A type and all that it is made of, such as a Literal's words."""
    yield hint
    for inner in get_args(hint)[: 1 if get_origin(hint) is Annotated else None]:
        yield from parts_of(inner)


def draw(rng, hint):
    """A value that may suit a type. For a model it has the keys that must be given, and a few more."""
    parts = list(parts_of(hint))
    model = next((part for part in parts if isinstance(part, type) and issubclass(part, BaseModel)), None)
    if model is None:
        words = [part for part in parts if isinstance(part, str)]
        return copy.deepcopy(pick(rng, words if words and rng.random() < 0.8 else VALUES))
    fields = {
        field.alias or name: field for name, field in model.model_fields.items() if name not in LEFT_ALONE
    }
    chosen = [name for name, field in fields.items() if field.is_required() or rng.random() < 1 / len(fields)]
    table = {name: draw(rng, fields[name].annotation) for name in chosen}
    if "from" in table and rng.random() < 0.7:
        table |= {"from": "1h", "to": "3h"}
    origins = [get_origin(part) for part in parts]
    return (
        [table]
        if list in origins or tuple in origins
        else {pick(rng, NAMES): table}
        if dict in origins
        else table
    )


def possible_keys(keys):
    """Each section's dotted keys with their types: its model's, and those of the plug-ins that it chose."""
    found = {}
    for section, field in Scenario.model_fields.items():
        model = type(field.default)
        if not issubclass(model, BaseModel):
            found[section] = {section: field.annotation}
            continue
        hints = {each.alias or name: each.annotation for name, each in model.model_fields.items()}
        for kind in filter(None, getattr(model, "kinds", ())):
            if choice := keys.get(f"{section}.{plugins.key_of(kind)}"):
                parameters = parameters_of(plugins.find(kind, choice))
                hints |= {name: hint for name, (hint, _) in parameters.items()}
        found[section] = {f"{section}.{name}": hint for name, hint in hints.items() if name not in LEFT_ALONE}
    groups = type(Scenario().cluster).model_fields["nodes"].annotation
    found["nodes"] = {
        f"cluster.nodes.0.{k}": f.annotation for k, f in get_args(groups)[0].model_fields.items()
    }
    return [hints for section, hints in found.items() if hints and section not in LEFT_ALONE]


def validates(base, keys):
    """Also against the log, since a scenario that is refused there tests little."""
    try:
        with prepare(base, settings=keys, workers=1).simulation:
            return True
    except InputError:
        return False


def draw_keys(rng, base, count):
    """Plug-ins and then other dotted keys, with which the scenario still validates."""
    keys = {}
    for section, model in Scenario():
        for kind in filter(None, getattr(model, "kinds", ())):
            tried = keys | {f"{section}.{plugins.key_of(kind)}": pick(rng, plugins.built_in(kind))}
            if rng.random() < count / 16 and validates(base, tried):
                keys = tried
    sections = possible_keys(keys)
    for _ in range(count):
        key, hint = pick(rng, pick(rng, sections).items())
        attempts = (keys | {key: draw(rng, hint)} for _ in range(20))
        keys = next((tried for tried in attempts if validates(base, tried)), keys)
    return keys


@pytest.mark.parametrize("seed", SEEDS)
def test_no_traceback(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "open_workers", partial(open_workers, in_process=True))
    monkeypatch.setattr("batchcast.experiments.sweeps._plan.IDLE_TIMEOUTS", ("5min",))
    if seed % 4:  # plots take most of the time
        monkeypatch.setattr("batchcast.experiments.reporting.page.pictures.SECTIONS", {})
    rng = np.random.default_rng(seed)
    write_log(rng, tmp_path / "log.csv")
    groups = [
        {"name": name, "count": 4, "cores": 4, "gpus": 1, "memory": "8GiB", "partitions": NAMES}
        for name in NAMES
    ]
    base = {"workload": {"trace": str(tmp_path / "log.csv")}, "cluster": {"nodes": groups}}
    base["energy"] = {"price_per_kwh": 0.2}
    scenario = load_scenario(base, draw_keys(rng, base, count=8))
    variant = draw_keys(rng, scenario, count=3)
    settings = {"sweep": {"variants": {"other": variant}, "repeats": pick(rng, [1, 1, 2])}}
    settings["sweep"]["recorded_if_far"] = pick(rng, [False, False, True])
    if rng.random() < 0.6:
        limits = {pick(rng, GOALS): {"max_increase": "5%"}} if rng.random() < 0.5 else {}
        settings["advice"] = {
            pick(rng, ["minimise", "minimise", "maximise"]): pick(rng, GOALS),
            "limits": limits,
        }
    print(scenario.model_dump(exclude_unset=True), settings)  # shown if the test fails

    try:
        result = run(scenario, out=tmp_path / "run", workers=1)
        _show(result)
        report(tmp_path / "run")
        swept = runner.sweep(scenario, settings=settings, out=tmp_path / "sweep", workers=1)
        show_sweep(swept)
    except (InputError, RunError) as error:
        errors = [str(error)]
    else:
        errors = list(swept.failures["error"])
    # A run of a sweep catches any exception, and a built-in policy's is reported as its mistake.
    assert not [error for error in errors if re.search(r"\w(Error|Exception)\b|^policy ", error)]
