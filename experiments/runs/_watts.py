"""Say which of a run's watts are stated, which are fitted from meters, and which are assumed."""

from collections.abc import Iterator, Sequence

import numpy as np

from batchcast.experiments.scenarios.inferred import infers_nodes
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.watts import FEWEST_JOBS, PowerEvidence
from batchcast.sim.simulation import Simulation
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.units import counted, some

_MOST_NAMED = 5
WITHOUT_GPUS = "The watts are for nodes without GPUs"  # how the note on that begins
OTHER_SPEED = "Jobs that run faster or slower than in the log"  # likewise


def assumed_watts(groups: Sequence[NodeGroup]) -> list[str]:
    """Those of "idle" and "busy" whose draw is neither stated nor fitted for some group."""
    names = []
    if any("idle" not in group.stated_watts for group in groups):
        names.append("idle")
    if any(map(_assumes_busy, groups)):
        names.append("busy")
    return names


def about_watts(scenario: Scenario, simulation: Simulation, saves: bool) -> Iterator[str]:
    """Sentences for a run's assumptions. It `saves` if it switched any node off."""
    groups = simulation.groups
    evidence = PowerEvidence.of(simulation.workload)
    yield from _about_fits(groups, evidence)
    yield from _about_guesses(groups, evidence)
    unstated = {name for group in groups for name in ("off", "boot", "shutdown") - group.stated_watts.keys()}
    if saves and unstated and not assumed_watts(groups):
        keys = ", ".join(f"{name}_watts" for name in sorted(unstated))
        yield f"These are assumed, in proportion to idle_watts: {keys}."
    stating = [group for group in groups if group.use_meters and group.states_busy_watts]
    if stating and len(evidence.metered):
        yield (
            f"Metered jobs draw their own power_w, whatever watts are stated for {_names(stating)}. "
            "To go by those, set use_meters = false."
        )
    if _changes_speeds(simulation):
        yield (
            f"{OTHER_SPEED} are assumed to draw their metered watts all the same, so their energy goes by "
            "their time. If such nodes draw more or less, state their watts and set use_meters = false."
        )
    yield from _about_gpus(groups, evidence, infers_nodes(scenario))


def _assumes_busy(group: NodeGroup) -> bool:
    return "peak" not in group.stated_watts and not group.is_fitted


def _changes_speeds(simulation: Simulation) -> bool:
    """Whether a metered job may draw its reading on nodes where it doesn't take its recorded time."""
    jobs = simulation.workload.jobs
    is_metered = (jobs["power_w"] > 0).to_numpy()
    if not (simulation.rules.speeds and is_metered.any()):
        return False
    rows, speeds = simulation.rules.speeds(jobs)
    use_meters = [group.use_meters for group in simulation.groups]
    return not np.allclose(speeds[np.unique(rows[is_metered])][:, use_meters], 1)


def _about_fits(groups: Sequence[NodeGroup], evidence: PowerEvidence) -> Iterator[str]:
    fitted = [group for group in groups if group.is_fitted]
    if not fitted:
        return
    draws = [
        f"{group.metered_watts:,.0f} W{_of(group, groups)} ({_source_of_fit(group, evidence)})"
        for group in fitted
    ]
    text = f"By the meters, a full node draws {some(draws, _MOST_NAMED)}."
    idle = [
        f"{group.running_watts()[0]:,.0f} W{_of(group, groups)}"
        for group in fitted
        if "idle" not in group.stated_watts
    ]
    if idle:
        text += (
            " Jobs' meters don't show a node that is idle, off or booting, so those watts are assumed in "
            f"proportion: an idle one draws {some(idle, _MOST_NAMED)}. What switching nodes off saves "
            "rests on that; set idle_watts."
        )
    yield text
    if resized := [group for group in fitted if group.metered_idle_watts is not None]:
        yield (
            f"The meters are taken to be of other nodes than {_names(resized)}, which idled at "
            f"{_watts(resized[0].idle_watts_in_log())}, so the energy may differ from the log's own sum. If "
            "they are of these very nodes, set idle_watts and no metered_idle_watts."
        )


def _source_of_fit(group: NodeGroup, evidence: PowerEvidence) -> str:
    (unstated,) = evidence.completed([group.model_copy(update={"metered_watts": None})], inferred=False)
    if unstated.metered_watts != group.metered_watts:
        return "from metered_watts"
    if fit := evidence.fit(group):
        return f"from {counted(fit.jobs, 'job')}"
    return "scaled from the log's other nodes, since too few jobs filled such ones"


def _watts(watts: float) -> str:
    return f"{watts:,.0f} W" if watts >= 100 else f"{watts:.3g} W"


def _guess(group: NodeGroup) -> str:
    """Those of its idle and peak watts that are not stated, as the run takes them."""
    figures = {
        "idle": f"{_watts(group.running_watts()[0])} idle",
        "peak": f"{_watts(group.full_watts())} at peak",
    }
    return " and ".join(text for name, text in figures.items() if name not in group.stated_watts)


def _about_guesses(groups: Sequence[NodeGroup], evidence: PowerEvidence) -> Iterator[str]:
    guessed = [group for group in groups if assumed_watts([group]) and not group.is_fitted]
    if not guessed:
        return
    draws = list(dict.fromkeys(_guess(group) + _of(group, groups) for group in guessed))
    keys = " and ".join(
        f"{name}_watts"
        for name in ("idle", "peak")
        if any(name not in group.stated_watts for group in guessed)
    )
    text = f"Watts are assumed: a node draws {some(draws, _MOST_NAMED)}. Rely on percentages, or set {keys}."
    if len(evidence.metered) and not all(group.states_busy_watts for group in guessed):
        text += f" A fit from the log's meters takes {FEWEST_JOBS} jobs that filled such nodes."
    yield text
    if any(group.may_hide_gpus for group in guessed):
        yield (
            f"{WITHOUT_GPUS}, which the log doesn't count. With GPUs a node draws several times as much; "
            "if yours have some, set cluster.gpus and cluster.gpu_type."
        )


def _about_gpus(groups: Sequence[NodeGroup], evidence: PowerEvidence, inferred: bool) -> Iterator[str]:
    with_gpus = [group for group in groups if group.gpus]
    unstated = [group for group in with_gpus if group.gpu_busy_watts is None]
    guessed = [group for group in unstated if group.assumes_gpu_watts and not group.is_fitted]
    if guessed:
        draws = list(dict.fromkeys(map(_gpu_draw, guessed)))
        text = f"GPUs are assumed to add {some(draws, _MOST_NAMED)}; set gpu_idle_watts and gpu_busy_watts."
        if inferred and evidence.doubts_gpus(groups) and not any(group.gpu_idle_watts for group in groups):
            text += " Idle ones add nothing, since the log doesn't show which nodes have them."
        yield text
    if included := [group for group in unstated if not group.assumes_gpu_watts]:
        yield f"The stated watts of {_names(included)} are taken to include the GPUs, which add nothing."
    if following := [group for group in with_gpus if group.gpus_follow_cores]:
        yield f"The GPUs of {_names(following)} count as busy whenever the cores are (gpus_follow_cores)."
    elif not evidence.counts_gpus and any(group.busy_gpu_watts() for group in with_gpus):
        yield "No job asks for a GPU, so all draw as idle. If jobs did use them, set gpus_follow_cores."


def _gpu_draw(group: NodeGroup) -> str:
    kind = "/".join(sorted(group.gpu_types)) or "no gpu_type"
    return f"{group.gpu_watts('idle'):.0f} W idle and {group.gpu_watts('busy'):.0f} W busy each ({kind})"


def _names(groups: Sequence[NodeGroup]) -> str:
    names = list(dict.fromkeys(group.name for group in groups))
    return f"the {'group' if len(names) == 1 else 'groups'} {some(names, _MOST_NAMED)}"


def _of(group: NodeGroup, groups: Sequence[NodeGroup]) -> str:
    """Which group a figure is for, if there are several."""
    return f" in {group.name}" if len(groups) > 1 else ""
