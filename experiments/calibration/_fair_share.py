"""The fair-share factors that the recorded schedule would have given, on a grid of times."""

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from batchcast.experiments.calibration._schedule import Schedule

_MOST_STEPS = 2_000
_MOST_CELLS = 300_000


class FairShares:
    """Users have equal shares of their account, and accounts of the site. Or all users have equal shares."""

    def __init__(self, schedule: Schedule, by_account: bool) -> None:
        self._owners, names = schedule.groups(("account", "user") if by_account else ("user",))
        count = len(names)
        self._accounts = np.arange(count)
        if by_account:
            self._accounts[self._owners] = schedule.groups(("account",))[0]
            self._accounts[0] = 0
        self._membership = csr_array((np.ones(count), (np.arange(count), self._accounts)))

        steps = int(np.clip(_MOST_CELLS // count, 50, _MOST_STEPS))
        self._step = (schedule.end.max() + 1) / steps
        # A job adds its cores to each step from its start to its end, and a part of them to those two.
        changes = np.zeros((steps + 2, count))
        for times, sign in ((schedule.start, 1), (schedule.end, -1)):
            step, part = np.divmod(times / self._step, 1)
            cores = sign * schedule.amounts["cores"]
            np.add.at(changes, (step.astype(int) + 1, self._owners), cores * (1 - part))
            np.add.at(changes, (step.astype(int) + 2, self._owners), cores * part)
        self._used = changes.cumsum(axis=0).clip(min=0)  # in the step that ends at each time of the grid

        first_jobs = np.full(count, np.inf)
        np.minimum.at(first_jobs, self._owners, schedule.eligible)
        self._seen = first_jobs <= np.arange(1, steps + 3)[:, None] * self._step

    def factors(self, algorithm: str, half_life: float, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The factor of each job at each time, by Slurm's "classic" algorithm or by Fair "tree"."""
        decay = 0.5 ** (self._step / half_life)
        usage = self._used.copy()
        for step in range(1, len(usage)):
            usage[step] += decay * usage[step - 1]
        usage /= np.maximum(usage.sum(axis=1, keepdims=True), 1e-9)
        account_usage = (usage @ self._membership)[:, self._accounts]
        factors = (self._fair_tree if algorithm == "tree" else self._classic)(usage, account_usage)
        step, part = np.divmod(times / self._step, 1)
        earlier = factors[step.astype(int), self._owners[jobs]]
        later = factors[step.astype(int) + 1, self._owners[jobs]]
        return earlier + part * (later - earlier)

    def _fair_tree(self, usage: np.ndarray, account_usage: np.ndarray) -> np.ndarray:
        """Each user's rank by the account's usage, and within it by their own."""
        ranks = rankdata(-account_usage - usage * 1e-6, "max", axis=1)
        return np.minimum(ranks / np.maximum(self._seen.sum(axis=1, keepdims=True), 1), 1)

    def _classic(self, usage: np.ndarray, account_usage: np.ndarray) -> np.ndarray:
        members = self._seen @ self._membership
        accounts = np.count_nonzero(members, axis=1, keepdims=True)
        siblings = np.maximum(members[:, self._accounts], 1)
        effective = usage + (account_usage - usage) / siblings
        return 0.5 ** (effective * accounts * siblings)
