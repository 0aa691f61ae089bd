"""Give shares of nodes to attempts, and take them back."""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.blocks import _block_from, _join_idle, _refile, block_of
from batchcast.sim.machine.closures import _count_drained
from batchcast.sim.machine.power import _wake
from batchcast.sim.machine.records import ON, Block, Machine, Share


@inlined
def take_share(machine: Machine, share: Share, core_memory: int, runs: bool) -> None:
    """Hold a share, and boot its nodes if they are off. With `runs`, its job begins at once."""
    machine.version += 1
    node = share.first
    end = share.first + share.count
    while node < end:
        block = _block_from(machine, node, end)
        _join_idle(machine, block, end)
        if block.power != ON and not block.wanted:
            _wake(machine, block)
        _hold(machine, block, share, core_memory, 1)
        if runs:
            _run(block, share, 1)
        _refile(machine, block)
        machine.groups[block.group].used = True
        node += block.count


@inlined
def run_share(machine: Machine, share: Share) -> None:
    """Count a share as running, once all the nodes of its job have booted."""
    node = share.first
    while node < share.first + share.count:
        block = machine.blocks[node]
        _run(block, share, 1)
        _refile(machine, block)
        node += block.count


@inlined
def free_share(machine: Machine, share: Share, core_memory: int, ran: bool) -> None:
    """Take a share back, from its last node to its first."""
    machine.version += 1
    end = share.first + share.count
    while end > share.first:
        block = block_of(machine, end - 1)
        _hold(machine, block, share, core_memory, -1)
        if ran:
            _run(block, share, -1)
        if block.power == ON:
            block.due = machine.now
            block.backwards = True
        _refile(machine, block)
        end = block.first


@kernel
def try_holding(machine: Machine, share: Share, core_memory: int, sign: int) -> None:
    """Take (1) or free (-1) a share to see what else would fit. The opposite call leaves no trace of it."""
    node = share.first
    while node < share.first + share.count:
        block = _block_from(machine, node, share.first + share.count)
        _hold(machine, block, share, core_memory, sign)
        _refile(machine, block)
        node += block.count


@inlined
def _hold(machine: Machine, block: Block, share: Share, core_memory: int, sign: int) -> None:
    held_cores = sign * share.held_cores
    block.attempts += sign
    block.free_cores -= held_cores
    block.claimed_cores += sign * share.cores
    block.free_memory -= sign * share.memory_cores * core_memory
    block.free_gpus -= sign * share.gpus
    machine.groups[block.group].free_cores -= held_cores * block.count
    machine.free_cores -= held_cores * block.count
    _count_drained(machine, block, -held_cores)


@inlined
def _run(block: Block, share: Share, sign: int) -> None:
    block.running_cores += sign * share.cores
    block.running_gpus += sign * share.gpus
