"""Find the nodes that an event names: by group, count, number or host name."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, count, groupby

from batchcast.experiments.scenarios.sections import NodeEventSection
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.slurm.hostlist import expand


class NodeNumbers:
    """The nodes of a run's `groups`, as ranges of numbers.

    The `written` groups are the scenario's. They include those that a what-if has left without nodes.
    """

    def __init__(self, groups: Sequence[NodeGroup], written: Sequence[NodeGroup]) -> None:
        self._groups = groups
        self._written = written
        ends = accumulate(group.count for group in groups)
        self.of_groups = tuple(range(end - group.count, end) for group, end in zip(groups, ends, strict=True))

    def of_event(self, key: str, event: NodeEventSection) -> tuple[range, ...]:
        """The nodes that an event names. `key` is its table, for a message."""
        names = [group.name for group in self._groups]
        emptied = {group.name for group in self._written}  # a what-if may leave one no nodes
        for name in event.groups:
            if name not in names and name not in emptied:
                raise InputError(f"{key}: no group of nodes is named {name!r}; {suggest(name, names)}")
        wanted = event.groups or names
        chosen = [nodes for name, nodes in zip(names, self.of_groups, strict=True) if name in wanted]
        if event.nodes is None:
            return tuple(chosen)
        if isinstance(event.nodes, int):
            return tuple(_last(chosen, event.nodes))
        numbers = self._named(key, event.nodes) if isinstance(event.nodes, str) else event.nodes
        total = self.of_groups[-1].stop if self.of_groups else 0
        if numbers and max(numbers) >= total:
            raise InputError(f"{key}: there is no node {max(numbers)}; they are numbered 0 to {total - 1}")
        return tuple(_runs(sorted(set(numbers))))

    def _named(self, key: str, hosts: str) -> list[int]:
        numbers: list[int] = []
        for host in expand(hosts):
            if host not in self._hosts:
                raise InputError(f"{key}: no group of nodes has {host!r} among its `hosts`")
            numbers += self._hosts[host]
        return numbers

    @cached_property
    def _hosts(self) -> dict[str, range]:
        """Each host's node, or none if a what-if has cut its group short."""
        hosts = {host: range(0) for group in self._written for host in expand(group.hosts or "")}
        for group, nodes in zip(self._groups, self.of_groups, strict=True):
            hosts |= {host: nodes[index : index + 1] for index, host in enumerate(expand(group.hosts or ""))}
        return hosts


def _last(ranges: list[range], wanted: int) -> Iterator[range]:
    """The last so many nodes of these ranges."""
    for nodes in reversed(ranges):
        if wanted > 0:
            yield nodes[-wanted:]
        wanted -= len(nodes)


def _runs(numbers: list[int]) -> Iterator[range]:
    """Sorted numbers as ranges of consecutive ones."""
    position = count()
    for _, run in groupby(numbers, key=lambda number: number - next(position)):
        members = list(run)
        yield range(members[0], members[-1] + 1)
