"""Say in plain sentences what a run took for granted."""

from collections.abc import Iterator

from batchcast.sim.intake import DEFAULT_ESTIMATE_S
from batchcast.sim.simulation import Simulation
from batchcast.sim.spec import REFERENCE_CORES, REFERENCE_WATTS, NodeGroup
from batchcast.workloads.units import format_duration


def watts_are_assumed(groups: tuple[NodeGroup, ...]) -> bool:
    return any(not {"idle", "peak"} <= group.stated_watts.keys() for group in groups)


def assumptions(simulation: Simulation, boots: int, oom_kills: int) -> list[str]:
    lines = [
        *simulation.workload.assumptions,
        *_about_nodes(simulation.groups, boots),
        *_about_jobs(simulation),
    ]
    if oom_kills or hasattr(simulation.policies.memory, "reserve"):
        share = simulation.rules.kill_at
        lines.append(
            f"A job that outgrows its memory is assumed to be killed at {share:.0%} of its run time."
        )
    return lines


def _about_nodes(groups: tuple[NodeGroup, ...], boots: int) -> Iterator[str]:
    if watts_are_assumed(groups):
        yield (
            f"Watts are assumed: {REFERENCE_WATTS['idle']} W idle and {REFERENCE_WATTS['peak']} W at peak "
            f"for {REFERENCE_CORES} cores, scaled to each node. Rely on percentages, or set idle_watts "
            "and peak_watts."
        )
    if boots and (unstated := [group for group in groups if "boot_time" not in group.model_fields_set]):
        yield f"A boot is assumed to take {format_duration(unstated[0].boot_time)}; set boot_time."
    if any(group.memory is None for group in groups):
        which = "Node memory is" if all(group.memory is None for group in groups) else "Some nodes' memory is"
        yield f"{which} not stated, so it constrains nothing, and right-sizing can't shorten waits."


def _about_jobs(simulation: Simulation) -> Iterator[str]:
    jobs = simulation.workload.jobs
    if simulation.policies.estimator is None and (unlimited := jobs["time_limit"].isna().sum()):
        estimate = format_duration(DEFAULT_ESTIMATE_S)
        yield f"{unlimited:,} jobs have no time limit; the scheduler expects each to run for {estimate}."
    if uneven := simulation.uneven_jobs:
        yield f"{uneven:,} jobs can't divide evenly over their node count, so they spread over any nodes."
    named = {name for group in simulation.groups for name in group.partitions}
    if named and (others := sorted(set(map(str, jobs["partition"].dropna().unique())) - named)):
        listed = ", ".join(others[:5]) + " and more" * (len(others) > 5)
        yield f"No nodes are in partition {listed}; those jobs may run anywhere."
