"""The node failures and ends of maintenance that a simulation will meet."""

import numpy as np

from batchcast.sim.spec import Rules
from batchcast.workloads.errors import InputError

MAX_FAILURES = 2_000_000


def outages(rules: Rules, nodes: int, until: float, seed: int) -> list[tuple[float, int, bool]]:
    """(time, node, fails) in order of time. A later `until` leaves the earlier ones as they are."""
    events = [(window.end, -1, False) for window in rules.maintenance]
    if mtbf := rules.failures.mtbf:
        expected = until * nodes / mtbf
        if expected > MAX_FAILURES:
            raise InputError(
                f"events.failures.mtbf: gives {expected:,.0f} failures; the limit is {MAX_FAILURES:,}"
            )
        draws = np.random.default_rng([seed, 1]).random((int(expected + 6 * expected**0.5 + 10), 2))
        times = np.ceil(np.cumsum(-np.log1p(-draws[:, 0])) * mtbf / nodes)
        repaired = [-1.0] * nodes
        for time, node in zip(
            times[times < until].tolist(), (draws[:, 1] * nodes).astype(int).tolist(), strict=False
        ):
            if time > repaired[node]:
                repaired[node] = time + rules.failures.repair_time
                events += [(time, node, True), (repaired[node], node, False)]
    return sorted(events)
