"""Predictors of a job's peak memory, run time or draw. All have the interface in `interface.py`."""

from typing import Any

_HERE = "batchcast.predictors.jobs"

MEMORY_PREDICTORS = {
    "two-stage": f"{_HERE}.two_stage:TwoStageMemory",
    "two-stage-paper": f"{_HERE}.paper:TwoStagePaper",
    "single-forest": f"{_HERE}.paper:SingleForest",
    "recent-max": f"{_HERE}.baselines:RecentMax",
    "past-peak": f"{_HERE}.baselines:PastPeak",
    "oracle": f"{_HERE}.oracle:MemoryOracle",
}

RUNTIME_PREDICTORS = {
    "limit": f"{_HERE}.baselines:TimeLimit",
    "last-two": f"{_HERE}.baselines:LastTwo",
    "two-stage": f"{_HERE}.two_stage:TwoStageRuntime",
    "oracle": f"{_HERE}.oracle:RuntimeOracle",
}

POWER_PREDICTORS = {
    "node-watts": f"{_HERE}.power:NodeWatts",
    "recent-power": f"{_HERE}.power:RecentPower",
    "oracle": f"{_HERE}.oracle:PowerOracle",
}


def from_regressor(regressor: Any) -> Any:
    """A predictor that trains a scikit-learn regressor on the features of `two-stage`."""
    from batchcast.predictors.jobs._regressor import RegressorPredictor

    return RegressorPredictor(regressor)
