"""The SimPy cluster. A policy needs only the names here."""

from batchcast.sim.cluster import Cluster
from batchcast.sim.policy import PolicyError, Report
from batchcast.sim.views import Attempt, Job, Node

__all__ = ["Attempt", "Cluster", "Job", "Node", "PolicyError", "Report"]
