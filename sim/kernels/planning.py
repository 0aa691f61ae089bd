# ruff: noqa: F401
"""For compiled policies: look ahead, beyond the one reservation.

`book` keeps a start time for any number of jobs. It works on a profile of what will be free, which `want`,
`earliest` and `take` use directly. The rest tells of the reserved job, of running jobs and of preemption.
"""

from batchcast.sim.rules.heterogeneous import plan_parts
from batchcast.sim.running.bookings import (
    Bookings,
    book,
    cancel_all,
    catch_up,
    not_before,
    note_shape,
    start_due,
)
from batchcast.sim.running.holders import end_of_first, holder_at
from batchcast.sim.running.profile import copies_free, earliest, free_until, take
from batchcast.sim.running.reservation import is_in_line, note_head, reserved_job
from batchcast.sim.running.starting import claim_room, has_claimed, make_room
from batchcast.sim.running.supply import want
