"""The range of a ratio of mean waits, on figures worked out on paper."""

import numpy as np
import pytest

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.noise import WAIT, Profile, Sample
from batchcast.experiments.comparing.ratio import wait_ratio
from batchcast.experiments.comparing.unexplained import misplaced_share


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
