"""The SimPy cluster. A policy needs only the names here."""

from batchcast.sim.api.cluster import Cluster
from batchcast.sim.api.policy import PolicyError, Report
from batchcast.sim.api.rates import Rates
from batchcast.sim.api.views import Attempt, Job, Node
from batchcast.sim.spec import NodeGroup

__all__ = ["Attempt", "Cluster", "Job", "Node", "NodeGroup", "PolicyError", "Rates", "Report"]
