"""Pick the few mixes that are worth a replay, by Bayesian optimisation.

A Gaussian process learns the aim from the mixes that were replayed, and says which of the others is likeliest
to do better. docs/results/plan.md measures how near that comes to trying them all.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from batchcast.experiments.advising.planning.appraisals import Appraisal, Appraiser
from batchcast.experiments.advising.planning.catalogue import Mix
from batchcast.experiments.advising.planning.futures import Future

_BATCH = 2  # mixes at a time; it doesn't follow the number of workers, or the answer would too
# The model works on the logarithm of the aim, to which faults add this much.
_FOR_A_BREACH = 2.0
_FOR_A_YEAR_OVER = 0.25
_FLOOR = 1e-4  # as a share of the aim without a purchase, so that 0 has a logarithm
_LEAST_CHANCE = 0.02  # that a cheaper mix will do
_TRIM = 0.05  # the share of a lot's count that a trim takes away, rounded up
_MOST_TRIMS = 6

# Given each mix's price, and its expected score and the spread of that, how much it promises.
_Promise = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Search:
    """Appraises mixes in a few futures, and keeps all that it has tried."""

    appraiser: Appraiser
    futures: Sequence[Future]
    by_worst_year: bool = False  # or else by the mean of the years
    tried: dict[Mix, Appraisal] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.catalogue = self.appraiser.catalogue
        self.try_mixes([self.catalogue.nothing])

    def try_mixes(self, mixes: Sequence[Mix]) -> list[Appraisal]:
        appraisals = self.appraiser.appraise(mixes, self.futures)
        self.tried |= {appraisal.mix: appraisal for appraisal in appraisals}
        return appraisals

    def within(self, budget: float) -> list[Appraisal]:
        """Those that were tried and can be bought, the best first."""
        allowed = self.catalogue.allows(np.array(list(self.tried)), budget)
        found = (each for each, is_allowed in zip(self.tried.values(), allowed, strict=True) if is_allowed)
        return sorted(found, key=lambda appraisal: appraisal.rank)

    def spread_out(self, budget: float) -> None:
        """Spend a budget evenly, and mostly on each lot in turn, to give the model a start."""
        lots = len(self.catalogue.lots)
        shares = np.vstack([np.full(lots, 1 / lots), 0.75 * np.eye(lots) + 0.25 / lots])
        mixes = self.catalogue.fullest(shares, budget)
        self.try_mixes(as_mixes(mixes[self.catalogue.allows(mixes, budget)]))

    def improve(self, budget: float, tries: int) -> None:
        """Look for the best mix within a budget, by the improvement that each is expected to bring."""

        def promise(_: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
            scores = [self._score(appraisal) for appraisal in self.within(budget)]
            gain = min(scores, default=mean.max()) - mean
            density = np.exp(-((gain / spread) ** 2) / 2) / math.sqrt(2 * math.pi)
            # Where nothing is expected to improve, those that come nearest are next.
            return gain * ndtr(gain / spread) + spread * density + 1e-9 * np.exp(np.minimum(gain, 0))

        self._explore(budget, tries, promise)

    def economise(self, budget: float, target: float, tries: int, trims: int = _MOST_TRIMS) -> None:
        """Look for the cheapest mix whose aim is as good as a target, by the saving that each may bring."""
        level = self._scaled(target)

        def cheapest() -> Appraisal | None:
            enough = (each for each in self.within(budget) if self._score(each) <= level)
            return min(enough, key=lambda appraisal: appraisal.price, default=None)

        def promise(prices: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
            chance = ndtr((level - mean) / spread)
            if best := cheapest():
                return (best.price - prices) * chance * (chance > _LEAST_CHANCE)
            return chance + 1e-9 * np.exp(np.minimum(level - mean, 0))

        self._explore(budget, tries, promise)
        # A smooth model misses the point at which one more node stops helping, so feel for that.
        trimmed: list[Mix] = []
        while (best := cheapest()) and best.mix not in trimmed and len(trimmed) < trims:
            trimmed.append(best.mix)
            self.try_mixes(self._trimmed(best.mix, budget))

    def _trimmed(self, mix: Mix, budget: float) -> list[Mix]:
        """The mix with a little less of each lot in turn."""
        counts = np.array(mix)
        less = (counts - np.diag(np.ceil(_TRIM * counts).astype(int)))[counts > 0]
        return as_mixes(less[self.catalogue.allows(less, budget)])

    def _explore(self, budget: float, tries: int, promise: _Promise) -> None:
        """Try the most promising mixes, a batch at a time, for as long as any promises something."""
        mixes = self.catalogue.mixes(budget)
        mixes = mixes[[mix not in self.tried for mix in as_mixes(mixes)]]
        while tries > 0 and len(mixes):
            mean, spread = self._predict(mixes)
            prices = mixes @ self.catalogue.prices
            # The first of a batch allows for what is unknown, and the next all but trusts the model.
            picks: list[int] = []
            for doubt in (1, 0.25)[: min(_BATCH, tries)]:
                promised = promise(prices, mean, doubt * spread)
                promised[picks] = 0
                if promised.max() > 0:
                    picks.append(int(promised.argmax()))
            if not picks:
                return
            self.try_mixes(as_mixes(mixes[picks]))
            mixes = np.delete(mixes, picks, axis=0)
            tries -= len(picks)

    def _predict(self, mixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected score of each mix, and its standard deviation."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
        from threadpoolctl import threadpool_limits

        known = np.array(list(self.tried))
        scores = [self._score(appraisal) for appraisal in self.tried.values()]
        prices = self.catalogue.prices
        most = max((known @ prices).max(), (mixes @ prices).max())
        shape = Matern(np.ones(len(prices)), (0.1, 20), nu=2.5)
        kernel = ConstantKernel(1, (0.1, 100)) * shape + WhiteKernel(1e-3, (1e-6, 0.1))
        model = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings(), threadpool_limits(1):  # the workers need the other cores
            warnings.simplefilter("ignore", ConvergenceWarning)  # a lot may well make no difference
            model.fit(known * prices / most, scores)
            mean, spread = model.predict(mixes * prices / most, return_std=True)
        return mean, np.maximum(spread, 1e-9)

    def _score(self, appraisal: Appraisal) -> float:
        """What the model learns, and less is better."""
        breaks, years_over = appraisal.faults
        value = appraisal.worst_value if self.by_worst_year else appraisal.value
        return self._scaled(value) + _FOR_A_BREACH * breaks + _FOR_A_YEAR_OVER * years_over

    def _scaled(self, value: float) -> float:
        today = self.tried[self.catalogue.nothing]
        return today.as_loss(math.log(max(value, 0) + _FLOOR * (today.value or 1)))


def as_mixes(rows: np.ndarray) -> list[Mix]:
    return [tuple(row) for row in rows.tolist()]
