"""The same source gives the same tables uncompiled, and compiled without the patches of Numba.

Either is chosen when batchcast is imported, so another process runs this file as a program. A replay that
begins uncompiled, because its code isn't cached, may go on compiled at any point.
"""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.sim.compiled import kernel
from batchcast.sim.compiled.allowance import ALWAYS_COMPILE, allowance
from batchcast.workloads.records import from_frame

TABLES = ("jobs", "attempts", "placements", "node_states", "timeline", "wait_causes")
# A small site with every rule at once: limits, preemption, a power cap, closures, failures and more.
random_site = runpy.run_path(str(Path(__file__).parent / "sim/test_site_properties.py"))["random_site"]
MULTIFACTOR = {"order": "multifactor", "half_life": "2h"}
TRIMMING = {"policy": "predicted", "predictor": "two-stage", "trim": "always", "min_history": 10, "trees": 3}
# By name: the seed of the site, and the sections that take the place of its own. None leaves only its nodes.
SCENARIOS = {
    "fcfs": (0, {"scheduler": {"policy": "fcfs"}}),
    "easy": (1, {}),
    "no rules": (1, None),
    "conservative": (2, {"scheduler": {"policy": "conservative"}}),
    "slurm": (3, {"scheduler": {"policy": "slurm"}}),
    "recorded": (4, {"scheduler": {"policy": "recorded"}}),
    "shortest": (5, {"scheduler": {"order": "shortest", "backfill": "shortest", "max_age": 2_000}}),
    "fair tree": (6, {"scheduler": MULTIFACTOR}),
    "fair share": (7, {"scheduler": MULTIFACTOR | {"fair_share": "depth-oblivious"}}),
    "contiguous": (8, {"scheduler": {"placement": "contiguous"}}),
    "spread": (9, {"scheduler": {"placement": "spread"}}),
    "think time": (10, {"submissions": {"policy": "think-time"}}),
    "predicted run times": (11, {"runtime": {"predictor": "last-two"}}),
    "predicted memory": (12, {"memory": TRIMMING}),
    "dependencies": (14, {}),
    "forecast": (13, {"power": {"policy": "forecast", "predictor": "oracle"}}),
}


def tables_of(name):
    seed, sections = SCENARIOS[name]
    scenario, jobs = random_site(seed, "easy")
    if sections is None:
        scenario = {"cluster": {"nodes": scenario["cluster"]["nodes"]}}
        jobs = jobs.drop(columns="het_job")
    else:
        scenario |= sections
    if name == "dependencies":
        rows = jobs.index[5::3]
        jobs["depends_on"] = pd.Series([f"{row - 4},{row - 3}" for row in rows], rows)
        jobs["eligible_lag"] = pd.Series(30.0, rows[::2])
    result = run(scenario, trace=from_frame(jobs), detail=True)
    return {table: getattr(result, table) for table in TABLES}


def tables_from_another_process(folder, names, **variables):
    file = folder / "tables.pickle"
    subprocess.run([sys.executable, __file__, file, *names], env=os.environ | variables, check=True)
    return pd.read_pickle(file)


def assert_same(tables, others):
    assert len(tables["attempts"]) > 20
    for table in TABLES:
        pd.testing.assert_frame_equal(tables[table], others[table], check_exact=True, obj=table)


@pytest.fixture(scope="module")
def uncompiled(tmp_path_factory):
    return tables_from_another_process(tmp_path_factory.mktemp("tables"), SCENARIOS, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize("name", SCENARIOS)
def test_uncompiled_tables_equal_compiled_ones(name, uncompiled):
    assert_same(tables_of(name), uncompiled[name])


@pytest.mark.parametrize("cached", ["nothing", "the loop", "the hooks"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_replay_may_switch_to_machine_code_midway(name, cached, monkeypatch):
    compiled = tables_of(name)
    calls = []

    def is_missing(function, signature):
        is_cached = cached == ("the loop" if function.__name__ == "resume" else "the hooks")
        return not is_cached and covers(0)

    def covers(kernels):
        return len(calls) < 40

    monkeypatch.setattr(kernel.Kernel, "is_missing", is_missing)
    monkeypatch.setattr(allowance, "covers", covers)
    monkeypatch.setattr(allowance, "spend", calls.append)
    monkeypatch.setattr(allowance, "settle", lambda: None)
    assert_same(tables_of(name), compiled)
    assert len(calls) == 40


def test_a_small_first_run_compiles_nothing(tmp_path):
    variables = {ALWAYS_COMPILE: "0", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first = tables_from_another_process(tmp_path, ["no rules"], **variables)
    assert_same(tables_of("no rules"), first["no rules"])
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_newer_numba_gives_the_same_tables(tmp_path, pytestconfig):
    cache = pytestconfig.cache.mkdir("unpatched")  # apart from the code that the patches helped to make
    variables = {"PRETEND_NEWER_NUMBA": "1", "NUMBA_CACHE_DIR": str(cache)}
    unpatched = tables_from_another_process(tmp_path, ["no rules"], **variables)
    assert_same(tables_of("no rules"), unpatched["no rules"])


def test_a_debugger_stops_in_a_kernel_and_prints_a_job(tmp_path):
    program = tmp_path / "replay.py"
    program.write_text(
        "from replays import job, replay\nreplay([job(0, 123, 3)], {'count': 1})\n", encoding="utf-8"
    )
    commands = "from batchcast.sim.running.attempts import start\nbreak start\ncontinue\np job\nquit\n"
    variables = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-m", "pdb", program]
    printed = subprocess.check_output(command, input=commands, env=os.environ | variables, text=True)
    assert "Job(estimate=123.0, " in printed
    assert ", cores=3, " in printed


if __name__ == "__main__":
    if os.environ.get("PRETEND_NEWER_NUMBA"):
        numba.version_info = numba.version_info._replace(short=(99, 0))
    pd.to_pickle({name: tables_of(name) for name in sys.argv[2:]}, sys.argv[1])
