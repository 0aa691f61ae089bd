"""The kinds of node that advice tries more and fewer of."""

from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising.planning.catalogue import Machine
from batchcast.experiments.reporting.words.amounts import nodes_of
from batchcast.experiments.scenarios import assembly

_MOST_KINDS = 3  # by cores; the one with the most GPUs is tried too


def logged_machine(study: Study) -> Machine:
    """The nodes as the baseline has them."""
    scenario = study.site.scenario
    inputs = study.trials.runs.inputs
    log = inputs.log(scenario) or assembly.read_workload(scenario)
    workload = assembly.transform(scenario, log, inputs.selector)
    return Machine(scenario, workload, study.site.states_nodes, keeps_dates=True)


def main_kinds(machine: Machine) -> list[int]:
    """The places of the groups that are worth trials."""
    groups = {
        place: group for place, group in enumerate(machine.groups) if group.count and group.retired is None
    }
    by_cores = sorted(groups, key=lambda place: -groups[place].count * groups[place].cores)
    with_gpus = [place for place in groups if groups[place].gpus]
    by_gpus = sorted(with_gpus, key=lambda place: -groups[place].count * groups[place].gpus)
    return list(dict.fromkeys(by_cores[:_MOST_KINDS] + by_gpus[:1]))


def nodes_in_words(machine: Machine, place: int, count: int) -> str:
    """So many nodes of one of its groups."""
    return nodes_of(machine.groups[place].name, count, is_only_kind=len(machine.groups) == 1)
