import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.sweeps import table
from batchcast.experiments.sweeps.advice import advise
from batchcast.experiments.sweeps.goal import AdviceTable, Evidence
from batchcast.experiments.sweeps.slurm import slurm_lines

SAME = {"power": {}, "scheduler": {}, "runtime": {}, "memory": {}, "cluster": {}}
RULES = {"limits": {"wait_p95_s": {"max_increase": "5%"}}}


def advice(variants, rules=RULES, oracles=(), timeouts=(), resolved=None):
    """Each variant is its energy and wait on the earlier half, the same on the later, and its work."""
    variants = {"baseline": (100, 100, 100, 100, 100)} | variants
    index = pd.MultiIndex.from_product([list(variants), [0]], names=["variant", "repeat"])
    halves = {
        half: pd.DataFrame(
            [(*row[first : first + 2], row[4], 10) for row in variants.values()],
            index,
            ["energy_kwh", "wait_p95_s", "work_core_h", "jobs_finished"],
        )
        for half, first in (("earlier", 0), ("later", 2))
    }
    evidence = Evidence(AdviceTable.model_validate(rules), halves, "baseline")
    return advise(evidence, oracles, timeouts, resolved or dict.fromkeys(variants, SAME))


def test_the_pick_is_made_on_the_earlier_half_alone():
    found = advice(
        {"slow": (50, 106, 50, 100, 100), "good": (70, 105, 80, 100, 100), "lucky": (71, 100, 10, 100, 100)}
    )
    assert (found.variant, found.confirmed) == ("good", True)
    assert "energy -20.0%" in found.sentences[1]


@pytest.mark.parametrize(
    ("later", "reason"), [((70, 110), "110 s (limit: 105 s)"), ((101, 100), "no better")]
)
def test_the_later_half_can_refute_it(later, reason):
    found = advice({"pick": (70, 100, *later, 100)})
    assert (found.variant, found.confirmed) == ("pick", False)
    assert reason in found.sentences[2]


def test_neither_an_oracle_nor_doing_less_work_wins():
    found = advice({"oracle": (50, 100, 50, 100, 100), "lazy": (50, 100, 50, 100, 90)}, oracles={"oracle"})
    assert found.variant == "baseline" and found.sentences[0].startswith("Change nothing")


def test_savings_are_shown_against_the_best_plain_timeout_within_the_limits():
    variants = {
        "smart": (60, 100, 60, 100, 100),
        "short": (70, 200, 70, 200, 100),
        "long": (80, 100, 80, 100, 100),
    }
    found = advice(variants, timeouts={"short", "long"})
    assert found.best_timeout == "long" and '"long": energy -25.0%' in found.sentences[-1]
    assert "No plain timeout keeps the limits" in advice(variants, timeouts={"short"}).sentences[-2]


def test_where_slurm_cannot_follow_it_gets_the_best_plain_timeout():
    powers = {"baseline": {}, "smart": {"spare_nodes": 4}, "long": {"idle_time": 3_600}}
    resolved = {
        name: run({"workload": {"jobs": 20}, "power": keys and keys | {"policy": "timeout"}}).summary[
            "scenario"
        ]
        for name, keys in powers.items()
    }
    variants = {"smart": (60, 100, 60, 100, 100), "long": (80, 100, 80, 100, 100)}
    lines = advice(variants, timeouts={"long"}, resolved=resolved).slurm_conf
    assert "can't" in lines[0] and lines[2] == "SuspendTime=3600"


def test_limits_that_nothing_keeps():
    assert advice({}, {"limits": {"wait_p95_s": {"max": "1min"}}}).variant is None


def test_intervals_are_paired():
    index = pd.MultiIndex.from_product([["baseline", "new"], range(3)], names=["variant", "repeat"])
    metrics = pd.DataFrame({"x": [100.0, 500, 900, 101, 502, 903]}, index)
    runs = table.runs_table(pd.DataFrame(index=index), metrics, "baseline")
    assert runs["x_diff"].tolist() == [0, 0, 0, 1, 2, 3]
    half = 4.302653 / 3**0.5  # Student's t for two degrees of freedom; the deviation is 1
    assert runs.loc[3, ["x_diff_low", "x_diff_high"]].tolist() == pytest.approx([2 - half, 2 + half])


def test_repeats_that_are_all_alike_give_no_interval():
    index = pd.MultiIndex.from_product([["baseline", "new"], range(2)], names=["variant", "repeat"])
    metrics = pd.DataFrame({"x": [1.0, 1, 2, 2]}, index)
    assert table.runs_table(pd.DataFrame(index=index), metrics, "baseline")["x_diff_low"].isna().all()


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"power.policy": "timeout", "power.idle_time": "20min"}, "SuspendTime=1200"),
        ({"power.policy": "timeout", "power.spare_nodes": 2}, "# Slurm can't keep idle nodes spare"),
        ({"power.policy": "forecast", "power.predictor": "current"}, "# Slurm has no setting for the power"),
        (
            {"memory.policy": "predicted", "memory.predictor": "recent-max"},
            "# Slurm has no setting for this memory",
        ),
        ({"scheduler.policy": "fcfs"}, "SchedulerType=sched/builtin"),
        ({"scheduler.order": "multifactor", "scheduler.half_life": "1d"}, "PriorityDecayHalfLife=1440"),
    ],
)
def test_slurm_conf_lines(settings, line):
    baseline, variant = (
        run({"workload": {"jobs": 20}}, settings=keys).summary["scenario"] for keys in ({}, settings)
    )
    assert any(found.startswith(line) for found in slurm_lines(variant, baseline))
    assert slurm_lines(variant, variant) == []
