import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.comparing.noise import Profile, Sample
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.comparing.verdict import Verdict
from batchcast.experiments.reporting.words.amounts import plain
from batchcast.experiments.sweeps import _table
from batchcast.experiments.sweeps._advice import advise

SAME = {"seed": 0, "power": {}, "scheduler": {}, "runtime": {}, "memory": {}, "cluster": {"nodes": [{}]}}
RULES = {"limits": {"wait_p95_s": {"max_increase": "5%", "negligible": 0}}, "boot_cost": 0}


def advice(variants, rules=RULES, timeouts=(), resolved=None, boots=None, rejected=0):
    """Each variant is its energy and wait on the earlier half, the same on the later, and its work."""

    def sample(name, row):
        alike = {"work_core_h": row[4], "jobs_finished": 10, "boots": (boots or {}).get(name, 0)}
        halves = {
            "earlier": alike | {"energy_kwh": row[0], "wait_p95_s": row[1]},
            "later": alike | {"energy_kwh": row[2], "wait_p95_s": row[3]},
        }
        whole = pd.DataFrame(halves).mean(axis=1).to_dict() | {"jobs": 1_000, "jobs_rejected": rejected}
        return Sample(whole, Profile({}, 1), (resolved or {}).get(name, SAME), {}, halves)

    runs = {name: [sample(name, row)] for name, row in ({"baseline": (100,) * 5} | variants).items()}
    rules = AdviceTable.model_validate(rules)
    return advise([Verdict(name, runs[name], runs["baseline"], rules) for name in runs], timeouts)


def said(found):
    return plain(" ".join(found.sentences))


def test_the_pick_is_made_on_the_earlier_half_alone():
    found = advice(
        {"slow": (50, 106, 50, 100, 100), "good": (70, 105, 80, 100, 100), "lucky": (71, 100, 10, 100, 100)}
    )
    assert (found.variant, found.confirmed) == ("good", True)
    assert "Over the whole log, against the baseline: energy -25.0%" in said(found)
    assert "On the later half alone: energy -20.0%" in said(found)


@pytest.mark.parametrize(
    ("later", "reason"),
    [
        ((70, 110), "110 s on the later half, above the limit of 105 s"),
        ((70, 105.1), "105 s on the later half, just above the limit of 105 s"),
        ((101, 100), "no better"),
    ],
)
def test_the_later_half_can_refute_it(later, reason):
    found = advice({"pick": (70, 100, *later, 100)})
    assert (found.variant, found.confirmed) == ("pick", False)
    assert reason in found.sentences[1]


def test_a_variant_that_does_better_over_the_whole_log_is_named_but_not_advised():
    variants = {"pick": (70, 100, 70, 120, 100), "steady": (75, 100, 55, 100, 100)}
    found = advice(variants)
    assert (found.variant, found.confirmed) == ("pick", False)
    assert 'Over the whole log, "steady" does best within the limits: energy -35.0%' in said(found)


@pytest.mark.parametrize(("rejected", "withheld"), [(10, False), (11, True)])
def test_there_is_no_advice_when_the_baseline_rejects_many_jobs(rejected, withheld):
    found = advice({"pick": (70, 100, 70, 100, 100)}, rejected=rejected)
    assert (found.withheld, found.variant is None) == (withheld, withheld)
    assert ("rejects 11 of 1,000 jobs" in said(found)) == withheld


def test_of_variants_that_save_nearly_the_same_the_one_with_the_fewest_boots_wins():
    variants = {
        name: (kwh, 100, kwh, 100, 100) for name, kwh in (("short", 70), ("middle", 70.5), ("long", 71))
    }
    found = advice(variants, boots={"short": 100, "middle": 60, "long": 10})
    assert (found.variant, found.confirmed) == ("middle", True)
    assert '"short" gains under 2% more there, and boots more often' in said(found)
    assert "hindsight" not in said(found)
    assert "nearly" not in said(advice(variants, boots={"short": 100, "middle": 110, "long": 10}))


def test_a_gain_that_is_hardly_worth_the_trouble_is_called_so():
    assert "hardly worth" in said(advice({"pick": (99, 100, 99, 100, 100)}))
    assert "hardly worth" not in said(advice({"pick": (97, 100, 97, 100, 100)}))


def test_when_a_timeout_wins_each_other_power_policy_is_set_against_it():
    variants = {
        "nap": (50, 100, 50, 100, 100),
        "guess": (51, 100, 51, 100, 100),
        "bold": (45, 110, 45, 110, 100),
    }
    resolved = {
        "guess": SAME | {"power": {"policy": "forecast"}},
        "bold": SAME | {"power": {"policy": "mine"}},
    }
    text = said(advice(variants, timeouts={"nap"}, resolved=resolved))
    assert '"guess" against "nap": energy +2.0%, 95% wait stays at 100 s. It saves no more.' in text
    assert '"bold" against "nap": energy -10.0%' in text and "110 s, above the limit of 105 s" in text


def test_doing_less_work_does_not_win():
    found = advice({"lazy": (50, 100, 50, 100, 90)})
    assert found.variant == "baseline" and found.sentences[0].startswith("Change nothing")


def test_savings_are_shown_against_the_best_plain_timeout_within_the_limits():
    variants = {
        "smart": (60, 100, 60, 100, 100),
        "short": (70, 200, 70, 200, 100),
        "long": (80, 100, 80, 100, 100),
    }
    found = advice(variants, timeouts={"short", "long"})
    assert found.best_timeout == "long" and '"long": energy -25.0%' in said(found)
    assert "No plain timeout keeps the limits" in said(advice(variants, timeouts={"short"}))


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
    assert "can't" in lines[0]
    assert [line for line in lines if not line.startswith("# ")] == ["SuspendTime=3600"]


def test_limits_that_nothing_keeps():
    assert advice({}, {"limits": {"wait_p95_s": {"max": "1min"}}}).variant is None


def runs_table(**values):
    samples = {
        name: {repeat: Sample({"x": x}, Profile({}, 1), {}) for repeat, x in enumerate(xs)}
        for name, xs in values.items()
    }
    index = pd.MultiIndex.from_product([values, samples["baseline"]], names=["variant", "repeat"])
    metrics = pd.DataFrame({"x": [x for xs in values.values() for x in xs]}, index)
    return _table.runs_table(pd.DataFrame(index=index), metrics, "baseline", samples)


def test_intervals_are_paired():
    runs = runs_table(baseline=[100, 500, 900], new=[101, 502, 903])
    assert runs["x_diff"].tolist() == [0, 0, 0, 1, 2, 3]
    half = 4.302653 / 3**0.5  # Student's t for two degrees of freedom; the deviation is 1
    assert runs.loc[3, ["x_diff_low", "x_diff_high"]].tolist() == pytest.approx([2 - half, 2 + half])


def test_repeats_that_are_all_alike_give_no_interval():
    assert runs_table(baseline=[1, 1], new=[2, 2])["x_diff_low"].isna().all()


def test_a_limit_that_the_baseline_broke_only_early_confirms_no_later_loss():
    rules = {"limits": {"wait_p95_s": {"max": 150}}, "boot_cost": 0}
    found = advice({"baseline": (100, 160, 100, 100, 100), "pick": (90, 100, 140, 140, 100)}, rules)
    assert (found.variant, found.confirmed) == ("pick", False)


def test_a_variant_whose_goal_is_unknown_cant_win():
    rules = {"limits": {"wait_p95_s": {"max": 150}}, "boot_cost": 0}
    variants = {"unknown": (None, 100, None, 100, 100), "known": (110, 100, 110, 100, 100)}
    assert advice({"baseline": (100, 160, 100, 160, 100)} | variants, rules).variant == "known"


def test_it_says_which_limit_rules_out_a_larger_gain():
    found = advice({"fast": (50, 120, 50, 120, 100)})
    assert found.variant == "baseline"
    assert '"fast" gains more, but breaks the limits: 95% wait is' in said(found)
