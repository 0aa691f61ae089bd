"""Turn a change to a scenario into the change to make in Slurm: a diff of slurm.conf, and commands.

Followed from top to bottom, the result must give what was simulated, and do no harm on the way. So it changes
only what the scenarios differ in, and a setting is edited only where its present value is known or doesn't
matter. Where Slurm can't do what was simulated, a comment says so in place of a command that comes near it.
"""

import os

from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.resolved import resolved_tables
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.experiments.slurm._database import latest_snapshot, read_database
from batchcast.experiments.slurm.changes import (
    _limits,
    _partitions,
    _power,
    _preemption,
    _reconfigure,
    _scheduler,
)
from batchcast.experiments.slurm.changes._draft import Draft, SlurmChanges
from batchcast.experiments.slurm.changes._reconfigure import RESTART_FOR_NODES
from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.conf import read_slurm_conf

__all__ = ["RESTART_FOR_NODES", "SlurmChanges", "changes_between", "slurm_changes", "start_draft"]

_NO_SETTING = {
    "runtime": "Slurm plans by users' time limits. It has no setting for predicted run times.",
    "memory": "Slurm has no setting for this memory policy. A job_submit plug-in can change requests,\n"
    "but requeuing a killed job with more memory takes a script of your own.",
    "deferral": "Slurm has no single setting for deferral. Users can submit with --begin, or a script of\n"
    "your own can hold and release jobs.",
    "checkpoints": "Slurm has no setting for checkpoints. Each application writes its own.",
    "events": "The events differ. Reservations and maintenance are made with `scontrol create reservation`.",
}


def slurm_changes(scenario: str | os.PathLike[str] | Settings | Scenario, settings: Settings) -> SlurmChanges:
    """Say what to change in Slurm in order to get from one scenario to another. Nothing is simulated.

    Args:
        scenario: The site as it is. With `[slurm] conf`, as `init` writes it, the answer has a diff.
        settings: The dotted keys to change.

    Returns:
        The settings, diff, commands and comments. Its `lines` have them all, in the order to follow.

    Examples:
        >>> slurm_changes({}, {"qos.normal.max_jobs_per_user": 80}).commands
        ['sacctmgr modify qos where name=normal set MaxJobsPerUser=80']
    """
    before = load_scenario(scenario)
    return changes_between(_resolved(before), _resolved(before.with_settings(settings)))


def changes_between(before: Tables, after: Tables) -> SlurmChanges:
    """The same, for two scenarios as results record them, with every default spelled out."""
    if before == after:
        return SlurmChanges([], [], [], [])
    draft = start_draft(before, after)
    _partitions.add_changes(draft)
    _power.add_changes(draft)
    _scheduler.add_changes(draft)
    _limits.add_changes(draft)
    _preemption.add_changes(draft)
    for name, comment in _NO_SETTING.items():
        if before.get(name) != after.get(name):
            draft.caution(*comment.split("\n"))
    if draft.differs("workload", "route"):
        draft.caution(
            "Jobs are routed otherwise. In Slurm that takes a job_submit plug-in, or the users' help."
        )
    _reconfigure.add_steps(draft)
    return draft.finish()


def start_draft(before: Tables, after: Tables) -> Draft:
    """An empty draft, with what is known of the site."""
    draft = Draft(before, after)
    path = before.get("slurm", {}).get("conf")
    trace = before.get("workload", {}).get("trace") or []
    logs = [trace] if isinstance(trace, str) else trace
    try:
        if path:
            draft.conf = read_slurm_conf(path)
            draft.database = read_database(latest_snapshot([path, *logs]))
    except InputError as error:  # the simulations are done, and still worth their advice
        draft.caution(f"This is no diff, since the site's settings can't be read: {error}")
    return draft


def _resolved(scenario: Scenario) -> Tables:
    choices = Choices(scenario, workers=1)
    choices.build()
    cluster = scenario.cluster
    traits = cluster.model_dump(include={"boot_time", "shutdown_time", "gpus", "gpu_type"})
    return resolved_tables(
        choices, [traits | group.model_dump(exclude_unset=True) for group in cluster.nodes]
    )
