"""Grow random forests of scikit-learn's trees, several forests at once.

scikit-learn's own forests reset the process's warning filters for each tree, which is not safe from two
threads. Bagging here also lets each tree draw its own biased sample.
"""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from batchcast.predictors.jobs.learner import Learner


@dataclass
class Stage:
    """What one forest is to learn. Boolean targets make it a classifier."""

    rows: np.ndarray
    targets: np.ndarray
    bias: np.ndarray  # how likely each row is to be drawn, in proportion
    features: float | str  # how many of them each split may choose from
    share: float = 1.0  # how much of the sample its rows make up
    splitter: str = "best"  # or "random", which tries one threshold a feature and is quicker


@dataclass(kw_only=True)
class ForestLearner(Learner):
    """A learner made of random forests. Each tree draws at most `sample` jobs."""

    trees: Annotated[int, Field(ge=2, le=10_000)] = 24
    sample: Annotated[int, Field(ge=2)] = 2_000
    min_leaf: Annotated[int, Field(ge=1)] = 1
    workers: Annotated[int, Field(ge=1)] = 2

    def grow(self, *stages: Stage, trees: int | None = None) -> list[list[Any]]:
        """The trees of each stage, which are the same for any number of workers. No rows give no trees."""
        count = trees or self.trees
        seeds = self.rng.integers(2**32, size=(len(stages), count)).tolist()
        with warnings.catch_warnings(), ThreadPoolExecutor(self.workers) as pool:
            forests = [
                pool.map(self._grow_tree, [stage] * count, seeds[index]) if len(stage.rows) else ()
                for index, stage in enumerate(stages)
            ]
            return [list(forest) for forest in forests]

    def _grow_tree(self, stage: Stage, seed: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        draws = min(math.ceil(self.sample * stage.share), len(stage.rows))
        counts = np.random.default_rng(seed).multinomial(draws, stage.bias / stage.bias.sum())
        drawn = np.flatnonzero(counts)
        kind = DecisionTreeClassifier if stage.targets.dtype == bool else DecisionTreeRegressor
        tree = kind(
            splitter=stage.splitter,
            min_samples_leaf=self.min_leaf,
            max_features=stage.features,
            random_state=seed,
        )
        return tree.fit(stage.rows[drawn], stage.targets[drawn], counts[drawn], check_input=False)


def _favouring_large(large: np.ndarray) -> np.ndarray:
    """A bias under which large jobs make up at least a third of a sample."""
    share = large.mean()
    if not share:
        return np.ones(len(large))
    return np.where(large, max(1.0, (1 - share) / (2 * share)), 1.0)
