"""Gymnasium environments, in which an agent takes the place of a policy. They need `batchcast[gym]`."""

import gymnasium

from batchcast.experiments.gym._power import PowerEnv
from batchcast.experiments.gym._scheduling import SchedulingEnv

__all__ = ["PowerEnv", "SchedulingEnv"]

gymnasium.register("batchcast/Power-v0", f"{__name__}:PowerEnv")
gymnasium.register("batchcast/Scheduling-v0", f"{__name__}:SchedulingEnv")
