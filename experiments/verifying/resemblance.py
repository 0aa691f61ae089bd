"""Which of two replays the recorded waits are nearer to, and whether that is more than luck.

The mean wait alone can match for the wrong reason, and a change of priorities may leave it as it is. So the
distance asks who waited. Jobs are no independent samples, since one jam delays hundreds together. So the test
for luck counts stretches of time.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from batchcast.experiments.runs.fidelity import NEGLIGIBLE_WAIT_S, size_classes

WITHOUT = "without"
WITH = "with"
RECORDED = "recorded"
SIDES = (WITHOUT, WITH)
NEITHER = "neither"
UNDECIDED = "undecided"

STRETCHES = 12
FEWEST_JOBS = 30
FAR = 0.6  # a replay at a greater distance is no likeness of the site
_LEVEL = 0.05  # how often luck alone may pick a side
_BEYOND_LUCK = 3  # a replay that is this many times nearer needs no test
_FEWEST_MOVED = 10  # jobs whose waits the change must move for that


@dataclass(frozen=True)
class Resemblance:
    """How the recorded waits lie to the two replays."""

    jobs: int
    moved_jobs: int  # those whose waits differ between the replays
    distances: dict[str, float]  # by side: 0 is exact, and 1 is as far off as if no job had waited
    stretches: dict[str, int]  # by side, those in which it is the nearer
    chance: float  # that luck would favour one side so much
    held_out_error: float  # the scenario's, in weeks of its own log that it wasn't fitted to; 0 if unknown

    @property
    def answer(self) -> str:
        """A side; or `neither` if both are far off; or `undecided` if the waits can't tell them apart."""
        near, far = sorted(SIDES, key=self.distances.__getitem__)
        if self.jobs < FEWEST_JOBS:
            return UNDECIDED
        # This comes first, since a change that ends nearly all waiting leaves little to be a share of.
        if self.moved_jobs >= _FEWEST_MOVED and _BEYOND_LUCK * self.distances[near] < self.distances[far]:
            return near
        if self.distances[near] > FAR:
            return NEITHER
        # A scenario that lacks much of the site's waiting would take a gain for no change at all.
        return near if self.is_significant and self.held_out_error <= FAR else UNDECIDED

    @property
    def is_significant(self) -> bool:
        """Whether one side leads in the stretches by more than luck would give."""
        return self.chance < _LEVEL


def resemblance(waits: pd.DataFrame, held_out_error: float) -> Resemblance:
    """From a row for each job, with `submit`, `user`, `cores`, and its wait on each side and as recorded."""
    stretch = stretches(waits["submit"].to_numpy())
    errors = {side: _errors(waits, side, stretch) for side in SIDES}
    lead = errors[WITHOUT] - errors[WITH]
    return Resemblance(
        jobs=len(waits),
        moved_jobs=int(((waits[WITH] - waits[WITHOUT]).abs() >= 1).sum()),
        distances={side: float(errors[side].sum()) for side in SIDES},
        stretches={WITHOUT: int((lead < 0).sum()), WITH: int((lead > 0).sum())},
        chance=_chance(lead),
        held_out_error=held_out_error,
    )


def stretches(submit: np.ndarray) -> np.ndarray:
    """Each job's stretch. They are equally long, and reach from the first submission to the last."""
    position = (submit - submit.min()) / max(np.ptp(submit), 1)
    return np.minimum(position * STRETCHES, STRETCHES - 1).astype(np.int64)


def _errors(waits: pd.DataFrame, side: str, stretch: np.ndarray) -> np.ndarray:
    """What each stretch adds to a side's distance.

    That is the mean of four errors: job by job, by user, by size, and of all the stretch's jobs together.
    """
    replayed = waits[side].to_numpy()
    recorded = waits[RECORDED].to_numpy()
    # Square roots, so that a few very long waits don't decide it.
    by_job = np.bincount(stretch, np.abs(np.sqrt(replayed) - np.sqrt(recorded)), STRETCHES)
    errors = [by_job / max(np.sqrt(recorded).sum(), len(waits) * np.sqrt(NEGLIGIBLE_WAIT_S))]
    users = waits["user"].cat.codes.to_numpy()
    for groups in (users, size_classes(waits["cores"].to_numpy()), np.zeros(len(waits))):
        gaps = pd.Series(replayed - recorded).groupby([stretch, groups]).sum().abs()
        by_stretch = np.bincount(gaps.index.get_level_values(0), gaps, STRETCHES)
        errors.append(by_stretch / max(recorded.sum(), len(waits) * NEGLIGIBLE_WAIT_S))
    return np.mean(errors, axis=0)


def _chance(lead: np.ndarray) -> float:
    """How often one side would lead by as much in all, if each stretch's lead were as likely the other's."""
    from scipy.stats import permutation_test

    test = permutation_test((lead,), np.sum, permutation_type="samples", n_resamples=2**STRETCHES)
    return float(test.pvalue)
