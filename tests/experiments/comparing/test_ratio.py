"""The range of a ratio of mean waits, on figures worked out on paper."""

import numpy as np
import pytest

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.effect import Effect
from batchcast.experiments.comparing.noise import WAIT, Profile, Sample
from batchcast.experiments.comparing.ratio import WaitRatio, projected_wait, wait_ratio
from batchcast.experiments.comparing.unexplained import misplaced_share
from batchcast.experiments.reporting.words.ranges import range_detail, wait_range


def ratio(before, after, share=None, others=((), ())):
    ours, theirs = (
        Sample({WAIT: wait}, Profile({}, 1), {}, {}, {}, share, waits)
        for wait, waits in zip((after, before), others[::-1], strict=True)
    )
    return wait_ratio([ours], [theirs])


@pytest.fixture
def luck(monkeypatch):
    def set_margin(margin):
        def interval(_, ours, theirs):
            rise = ours[0].metrics[WAIT] - theirs[0].metrics[WAIT]
            return rise - margin, rise + margin

        monkeypatch.setattr(noise, "interval", interval)

    set_margin(0)
    return set_margin


def test_unexplained_waiting_may_stay_or_change_twice_as_much(luck):
    assert ratio(100, 60) == pytest.approx((0.6, 0.6, 0.6))
    assert ratio(100, 60, share=0.5) == pytest.approx((0.6, 0.4, 0.8))
    assert ratio(100, 150, share=0.5) == pytest.approx((1.5, 1.25, 1.75))
    assert ratio(100, 60, share=0) == pytest.approx((0.6, 0.54, 0.66))


@pytest.mark.parametrize(
    ("recorded", "expected"), [(None, (180, 220)), (100, (146, 254)), (150, (146, 304)), (50, (73, 254))]
)
def test_a_projected_wait_takes_in_its_draws_and_the_gap_to_the_log(recorded, expected):
    """Half of the rise of 100 s is in doubt and luck gives 20 s, which makes 54 s together."""
    share = None if recorded is None else 0.5
    today = Sample({WAIT: 100, "recorded_wait_mean_s": recorded}, Profile({}, 1), {}, unexplained_share=share)
    draws = [Sample({WAIT: wait}, Profile({}, 1), {}) for wait in (180, 200, 220)]
    assert projected_wait(draws, today) == pytest.approx(expected, abs=0.5)


def test_another_explanation_widens_the_range_and_leaves_the_value(luck):
    found = ratio(100, 60, share=0.5, others=((200,), (240,)))
    assert found == pytest.approx((0.6, 0.4, 1.3))
    assert not found.is_gain


def test_a_change_that_may_be_luck_is_no_gain(luck):
    luck(41)
    assert not ratio(100, 60, share=0).is_gain
    luck(30)
    assert ratio(100, 60, share=0).is_gain
    assert ratio(0, 60) is None


def test_waiting_is_explained_only_where_it_goes_to_the_same_group():
    groups = np.array([0, 0, 1])
    recorded = np.array([10.0, 30, 60])
    assert misplaced_share(groups, recorded, np.array([30.0, 10, 60])) == 0
    assert misplaced_share(groups, recorded, np.array([50.0, 50, 0])) == pytest.approx(0.6)
    assert misplaced_share(groups, recorded, 4 * recorded) == pytest.approx(0.75)


def test_a_replay_without_waits_for_nodes_does_not_show_that_nodes_make_no_difference(luck):
    def sample(use):
        return Sample({WAIT: 30, "core_utilisation": use}, Profile({}, 1), {}, {}, {}, 1.0)

    assert wait_ratio([sample(0.2)], [sample(0.4)]) == pytest.approx((1, 1 / 32, 1))
    assert wait_ratio([sample(0.8)], [sample(0.4)]) == pytest.approx((1, 1, 32))


def test_work_that_is_held_past_the_window_is_no_less_load(luck):
    def sample(wait, work, **held):
        use = {"core_utilisation": work / 200, "work_core_h": work, "work_after_window_core_h": 100 - work}
        return Sample({WAIT: wait} | use | held, Profile({}, 1), {}, {}, {}, 1.0)

    found = wait_ratio([sample(300, 90, energy_held_past_window_kwh=1)], [sample(100, 100)])
    assert found == pytest.approx((3, 1, 5))


def test_luck_and_doubts_together_make_no_cut_of_a_sure_rise(luck):
    luck(300)
    assert ratio(100, 5_000, share=1).low == 1
    assert 1 < ratio(100, 5_000, share=0.999).low < 1.05


@pytest.mark.parametrize(
    ("before", "recorded", "ends", "sentence", "detail"),
    [
        (0.5, 9_000, (8_000, 1, 17_421), "too little waiting to give a range", "no range"),
        (0.5, np.nan, (8_000, 0, 14_400), "between 0 s and 2 h", "0 s to 2 h"),
        (600, 600, (5, 0.5, 12), "between 5 min and 2 h", "5 min to 2 h"),
    ],
)
def test_a_range_is_no_multiple_that_says_nothing(before, recorded, ends, sentence, detail):
    effect = Effect(WAIT, before, before * ends[0], None, WaitRatio(*ends), recorded)
    assert sentence in wait_range(effect)
    assert range_detail(effect, "") == f"\n{detail}"


def test_an_amount_falls_by_no_more_than_it_was():
    def interval(metric):
        ours, theirs = ([Sample({metric: x}, Profile({}, 1), {}) for x in xs] for xs in ([1, 1], [4, 8]))
        return noise.interval(metric, ours, theirs)

    assert interval("lost_core_h") == pytest.approx((-6, -5 + 2 * 12.706), abs=0.01)
    assert interval("cost") == pytest.approx((-5 - 2 * 12.706, -5 + 2 * 12.706), abs=0.01)
