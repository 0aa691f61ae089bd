"""Say in plain sentences what a run took for granted, and what it could not run."""

from collections.abc import Iterator
from typing import Any

from batchcast.experiments.runs._watts import about_watts
from batchcast.experiments.scenarios.inferred import BOOT_TIME
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.sim.queue.admission import DEFAULT_ESTIMATE_S
from batchcast.sim.running.state import FINISHED
from batchcast.sim.simulation import Simulation
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.table.dependencies import UNKNOWN_IDS
from batchcast.workloads.units import format_duration, some

_MOST_NAMED = 5


def boot_time_is_assumed(scenario: Scenario, groups: tuple[NodeGroup, ...]) -> bool:
    if BOOT_TIME in scenario.inferred.keys:
        return any(group.boot_time == NodeGroup().boot_time for group in groups)
    return any("boot_time" not in group.model_fields_set for group in groups)


def assumptions(scenario: Scenario, simulation: Simulation, metrics: dict[str, Any]) -> list[str]:
    saves = bool(metrics["boots"] or metrics["energy_off_kwh"])
    lines = [
        *(line for line in simulation.workload.assumptions if not line.startswith(UNKNOWN_IDS)),
        *_about_inferred_keys(scenario),
        *about_watts(scenario, simulation, saves),
        *_about_nodes(scenario, simulation.groups, saves),
        *_about_jobs(simulation),
        *_about_dependencies(simulation),
    ]
    end = simulation.window[1]
    last = simulation.workload.period[1]
    if end > last:
        lines.append(f"The window runs {format_duration(end - last)} past the log; no job is submitted then.")
    if simulation.rules.failures.mtbf and simulation.state.now > simulation.engine.failures_end:
        lines.append(
            f"No node fails after {format_duration(simulation.engine.failures_end)}, though jobs still run."
        )
    if simulation.state.now > simulation.rules.repeats_end:
        repeats_end = format_duration(simulation.rules.repeats_end)
        lines.append(f"Events stop repeating after {repeats_end}, though jobs are left.")
    if metrics["oom_kills"] or hasattr(simulation.policies.memory, "reserve"):
        share = simulation.rules.kill_at
        lines.append(
            f"A job that outgrows its memory is assumed to be killed at {share:.0%} of its run time."
        )
        jobs = simulation.workload.jobs
        if ((jobs["nodes"] > 1) & jobs["memory_peak_mib"].notna() & jobs["memory_needed_mib"].isna()).any():
            lines.append(
                "The log sums a job's memory over its nodes, so each is assumed to hold as much. "
                "Where they don't, more trimmed jobs would be killed."
            )
    return lines


def _about_inferred_keys(scenario: Scenario) -> Iterator[str]:
    keys = [key for key in scenario.inferred.keys if key != BOOT_TIME]
    if keys:
        yield (
            f"Inferred from the log, and not stated: {some(keys, _MOST_NAMED)}. "
            "Delete from inferred.keys those that you have checked."
        )


def _about_nodes(scenario: Scenario, groups: tuple[NodeGroup, ...], saves: bool) -> Iterator[str]:
    if saves and boot_time_is_assumed(scenario, groups):
        yield f"A boot is assumed to take {format_duration(NodeGroup().boot_time)}; set boot_time."
    if any(group.memory is None for group in groups):
        which = "Node memory is" if all(group.memory is None for group in groups) else "Some nodes' memory is"
        yield f"{which} not stated, so it constrains nothing, and right-sizing can't shorten waits."


def _about_dependencies(simulation: Simulation) -> Iterator[str]:
    """The log's own count of unknown ids may be out of date, since transforms leave jobs out."""
    if not (dependencies := simulation.dependencies):
        return
    yield from dependencies.notes()
    outcomes = simulation.state.history.job_outcomes[: dependencies.job_count]
    if count := (dependencies.latest((outcomes != FINISHED).astype(float)) > 0).sum():
        yield (
            f"Jobs with a predecessor that was rejected or failed in the replay: {count:,}. "
            "They run all the same, so that every variant does the same work."
        )


def _about_jobs(simulation: Simulation) -> Iterator[str]:
    jobs = simulation.workload.jobs
    if simulation.policies.estimator is None and (unlimited := jobs["time_limit"].isna().sum()):
        estimate = format_duration(DEFAULT_ESTIMATE_S)
        yield f"{unlimited:,} jobs have no time limit; the scheduler expects each to run for {estimate}."
    kinds = simulation.engine.lanes.kinds
    lanes = simulation.state.future.lanes[: len(jobs)]
    if kinds["uneven"].any() and (uneven := kinds["uneven"][lanes].sum()):
        yield f"{uneven:,} jobs can't divide evenly over their node count, so they spread over any nodes."
    if separated := simulation.state.history.separated:
        yield f"The parts of {separated:,} heterogeneous jobs can never fit together, so they run separately."
    named = {name for group in simulation.groups for name in group.partitions}
    if named:
        asked = map(str, jobs["partition"].dropna().unique())
        if others := sorted(names for names in asked if named.isdisjoint(names.split(","))):
            yield f"No nodes are in partition {some(others, _MOST_NAMED)}; those jobs may run anywhere."
    types = {name for group in simulation.groups for name in group.gpu_types}
    if others := sorted({str(name).lower() for name in jobs["gpu_type"].cat.categories} - types):
        yield f"No nodes have gpu_type {some(others, _MOST_NAMED)}; those jobs may use any GPU."
    if len(jobs["features"].cat.categories) and not any(group.features for group in simulation.groups):
        yield "Jobs ask for node features, but the nodes list none, so any node will do."
