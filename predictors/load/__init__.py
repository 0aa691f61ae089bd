"""Predictors of what jobs will need in the coming minutes, for the `forecast` power policy.

`lstm2d`, `ridge` and scikit-learn's regressors forecast the demand for nodes: see `demand`. The others
forecast one number, which `series` turns into the same.
"""

from typing import Any

_HERE = "batchcast.predictors.load"

PREDICTORS = {
    "lstm2d": f"{_HERE}.lstm2d:Lstm2d",
    "lstm2d-paper": f"{_HERE}.paper:Lstm2dPaper",
    "lstm": f"{_HERE}.paper:Lstm",
    "persistence": f"{_HERE}.baselines:Persistence",
    "current": f"{_HERE}.baselines:Current",
    "seasonal": f"{_HERE}.baselines:Seasonal",
    "ridge": f"{_HERE}.linear:Ridge",
    "boosted": f"{_HERE}.trees:Boosted",
    "forest": f"{_HERE}.trees:Forest",
    "ensemble": f"{_HERE}.trees:Ensemble",
    "oracle": f"{_HERE}.oracle:Oracle",
}


def from_regressor(regressor: Any) -> Any:
    """A predictor that trains a scikit-learn regressor on the inputs of `lstm2d`."""
    from batchcast.predictors.load._regressor import Regressor

    return Regressor(regressor)
