# ruff: noqa: F401
"""For compiled policies: look at nodes, rule some out, and turn the knobs of power saving.

A `Block` is consecutive nodes in one state, and a `Shape` what a job needs of nodes. `room` says how far a
node goes towards that. A request bars the nodes of a `NodeSet`, and a placement lists nodes by `name_range`.
"""

from batchcast.sim.machine.allocations import ANY_NODES, begin_naming, name_range, new_node_set, note_fits_at
from batchcast.sim.machine.blocks import block_at, block_of, next_free, power_and_weight_key
from batchcast.sim.machine.closures import bar_closed
from batchcast.sim.machine.node_sets import (
    NodeSet,
    add_all_but,
    add_bits,
    add_mask,
    add_range,
    add_set,
    clear,
    contains,
    copy_set,
    next_inside,
    next_outside,
    overlap,
    range_bits,
    remove_range,
)
from batchcast.sim.machine.placement import has_room_beside
from batchcast.sim.machine.power_saving import nodes_awake, nodes_down, nodes_in_use, save_power, set_knobs
from batchcast.sim.machine.records import BOOTING, BUSY, DOWN, ON, SHUTTING_DOWN, Block, Machine, Shape
from batchcast.sim.machine.room import could_fit_beside, may_use, room, room_if_empty, room_now
from batchcast.sim.running.checks import select_again
