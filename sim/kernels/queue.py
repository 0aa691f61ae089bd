# ruff: noqa: F401
"""For compiled policies: find waiting jobs, and see what holds them.

Like jobs share a lane. `active_lane` lists the lanes in which jobs wait, and `front` and `behind` walk one.
`offer` skips the jobs that `refuse` has ruled out. `Kinds` describes the lanes, for setting a policy up.
"""

from batchcast.sim.queue.kinds import Kinds, distinct
from batchcast.sim.queue.lanes import (
    accept_all,
    active_lane,
    begin_refusals,
    behind,
    front,
    hide,
    offer,
    refuse,
    search,
    send_to_back,
    show,
)
from batchcast.sim.queue.limits.counting import limit_reached, within_limits
from batchcast.sim.reasons import CORES, FRAGMENTATION, LIMIT, POWER_CAP, SCHEDULER
from batchcast.sim.running.state import OUT_OF_MEMORY
