"""The cluster as a policy sees it: the state now, and what may be done to it."""

from batchcast.sim.api._changing import Changing
from batchcast.sim.api._holding import Holding
from batchcast.sim.api._scheduling import Scheduling
from batchcast.sim.api._switching import Switching


class Cluster(Scheduling, Holding, Changing, Switching):
    """Everything that a real scheduler would know, and nothing of the future.

    Each method of a policy is handed this object. Times are seconds from the first submission. Its members
    are defined by subject, in _looking.py, _scheduling.py, _holding.py, _changing.py, _switching.py and
    _timers.py.

    Examples:
        >>> from batchcast.experiments import run
        >>> class FirstFit:
        ...     def schedule(self, cluster: Cluster) -> None:
        ...         for job in cluster.queue:
        ...             cluster.try_start(job)
        >>> result = run(settings={"workload.days": 1, "scheduler.policy": FirstFit})
        >>> set(result.jobs["outcome"])
        {'finished'}
    """
