"""The engine's operations, as a compiled policy calls them."""

from replays import job, replay, starts

from batchcast.sim import kernels
from batchcast.sim.compiled.kernel import bind, kernel
from batchcast.sim.kernels import Allocation, State, fits, start
from batchcast.sim.kernels.queue import active_lane, behind


@kernel
def _start_after_another(state: State, allocation: Allocation, other: Allocation) -> int:
    """Check two jobs, which both get the one node, and then start both."""
    first = state.queue.jobs[active_lane(state.queue, 0).first]
    second = state.queue.jobs[behind(state.queue, first)]
    if not (fits(state, first, allocation) and fits(state, second, other)) or start(state, first, other):
        return -1
    return int(start(state, first, allocation)) + int(start(state, second, other))


def test_start_refuses_another_jobs_nodes_and_those_that_were_taken_since_the_check():
    started = []

    class Careless:
        def schedule(self, cluster):
            if not started:
                state = kernels.engine_of(cluster).state
                allocations = [kernels.new_allocation(state.machine) for _ in range(2)]
                started.append(bind(_start_after_another, state, *allocations)())
            for waiting in list(cluster.queue):
                cluster.try_start(waiting)

    assert starts(replay([job(0, 10, 4)] * 2, {"count": 1}, scheduler={"policy": Careless})) == [0, 10]
    assert started == [1]
