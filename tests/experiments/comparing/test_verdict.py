"""The judge's rules, on runs whose figures are made up."""

import pytest

from batchcast.experiments.comparing.choice import choose
from batchcast.experiments.comparing.noise import Profile, Sample
from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.comparing.thresholds import HARMLESS_RISE
from batchcast.experiments.comparing.verdict import EARLIER, LATER, Verdict

HOUR = 3_600
WAITS = AdviceTable(minimise="wait_mean_s")
SCENARIO = {"seed": 0, "workload": {}, "events": {"failures": {}}}


def sample(earlier=HOUR, later=HOUR, slices=None, work=(50, 50), energy=100):
    """A run with these mean waits in its halves. They are spread evenly, unless `slices` says how."""
    slices = slices or [earlier / 48] * 24 + [later / 48] * 24
    halves = {
        half: {"wait_mean_s": wait, "work_core_h": done, "energy_kwh": energy / 2, "boots": 0}
        for half, wait, done in zip((EARLIER, LATER), (earlier, later), work, strict=True)
    }
    metrics = {"wait_mean_s": sum(slices), "work_core_h": sum(work), "energy_kwh": energy, "boots": 0}
    return Sample(metrics, Profile({"wait_mean_s": slices}, 1), SCENARIO, {}, halves)


def judged(rules=WAITS, **variants):
    baseline = [sample()]
    return [Verdict(name, [run], baseline, rules) for name, run in variants.items()]


def test_an_effect_has_its_range_and_a_gain_within_it_is_nothing():
    large, small = judged(large=sample(1_800, 1_800), small=sample(3_000, 4_000))
    effect = large.effect("wait_mean_s")
    assert effect.cut == pytest.approx(0.5) and effect.interval[0] < -1_800 < effect.interval[1] < 0
    assert large.gain() == pytest.approx(1_800) and large.holds_up and large.is_worthwhile
    assert small.effect("wait_mean_s").is_noise and small.gain(EARLIER) == 0 and not small.breaches()


def test_a_rise_that_may_be_luck_breaks_a_limit_only_if_it_is_large():
    def jam(seconds):
        """Another seed draws other jobs, so luck has no bound."""
        run = sample(HOUR + 2 * seconds, slices=[75 + seconds] + [75] * 47)
        run = Sample(
            run.metrics, run.profile, SCENARIO | {"seed": 1, "workload": {"load": 2}}, {}, run.halves
        )
        return judged(jam=run)[0]

    assert jam(800).effect("wait_mean_s").is_noise and not jam(800).breaches()
    assert jam(1_000).effect("wait_mean_s").is_noise and jam(1_000).breaks("wait_mean_s")


def with_range(wait, low, high, recorded=None):
    """A variant with this mean wait, against an hour."""
    (verdict,) = judged(variant=sample(wait, wait))
    verdict.wait_ratio = WaitRatio(wait / HOUR, low, high)
    verdict.baseline[0].metrics["recorded_wait_mean_s"] = recorded
    return verdict


def test_a_cut_is_a_gain_only_if_its_whole_range_is_one():
    sure, unsure = with_range(1_800, 0.4, 0.95), with_range(1_800, 0.4, 1.05)
    assert sure.is_worthwhile and not sure.gains_only_in_replay
    assert unsure.gain() == 0 and not unsure.holds_up and unsure.gains_only_in_replay


def test_a_cut_is_worth_nothing_at_a_site_where_jobs_hardly_wait():
    assert not with_range(1_800, 0.4, 0.6, recorded=60).is_worthwhile


def test_a_wide_range_does_not_excuse_a_rise():
    assert with_range(1.2 * HOUR, 0.9, 1.5).breaks("wait_mean_s")


def test_a_change_is_harmless_only_over_its_whole_range():
    near, far = with_range(HOUR + 30, 1, 1.05), with_range(HOUR + 30, 1, 2)
    assert near.wait_surely_rises_at_most(HARMLESS_RISE) and not near.may_harm
    assert far.wait_rises_at_most(HARMLESS_RISE) and not far.breaches()
    assert far.may_harm and not far.wait_surely_rises_at_most(HARMLESS_RISE)
    # 5% of the site's own ten hours is half an hour.
    assert not with_range(HOUR + 30, 1, 1.05, recorded=10 * HOUR).wait_surely_rises_at_most(HARMLESS_RISE)


def test_work_may_move_between_the_halves_but_not_go_undone():
    moved, undone = judged(moved=sample(work=(60, 40)), undone=sample(work=(50, 40)))
    assert not moved.breaches() and undone.breaks("work_core_h", EARLIER)


def test_energy_has_a_range_only_from_repeats():
    def effect(*energies):
        runs = [sample(energy=kwh) for kwh in energies]
        return Verdict("new", runs, [sample()] * len(runs), AdviceTable()).effect("energy_kwh", LATER)

    assert effect(90).interval is None and effect(90).cut == pytest.approx(0.1)
    assert effect(89, 90, 91).is_clear and not effect(60, 90, 120).is_clear


def test_the_first_that_is_nearly_as_good_is_picked():
    choice = choose(judged(slight=sample(2_000, 2_000), mild=sample(200, 200), harsh=sample(0, 0)))
    assert (choice.pick.name, choice.confirmed, choice.in_hindsight) == ("mild", True, None)


def test_a_pick_that_fails_later_leaves_the_best_in_hindsight():
    choice = choose(judged(fickle=sample(0, 3_700), steady=sample(1_000, 1_000)))
    assert (choice.pick.name, choice.confirmed, choice.advised.name) == ("fickle", False, "steady")
