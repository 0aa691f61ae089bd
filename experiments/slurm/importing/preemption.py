"""Which jobs give way to others, and what becomes of them."""

from batchcast.experiments.slurm.importing.source import Gap, Source, Table, stated
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.settings import Settings

# The parts of a PreemptMode that don't say what becomes of a victim, each with what the replay does instead.
_OTHER_MODES = {
    "gang": "jobs don't take turns on a core",
    "within": "a QOS doesn't preempt its own jobs",
    "priority": "a job may preempt one with a higher priority than its own",
}


def _preempts_by(source: Source) -> str:
    """What decides who gives way: "qos", "partition_prio" or "none"."""
    settings = source.conf.settings
    is_off = settings.word("PreemptMode", "off") == "off"
    kind = settings.word("PreemptType", "none")  # also when it is off, so that it counts as read
    return "none" if is_off else kind


def victim_mode(conf: SlurmConf, line: Settings) -> str:
    """What becomes of the jobs of a QOS or partition: "requeue", "cancel", or "off" for nothing."""
    modes = _modes(conf, line)
    if "requeue" in modes:
        return "requeue" if requeues(conf) else "cancel"
    return "cancel" if "cancel" in modes else "off"


def requeues(conf: SlurmConf) -> bool:
    """Whether jobs may be requeued at all."""
    return bool(conf.settings.number("JobRequeue", 1))


def _modes(conf: SlurmConf, line: Settings) -> list[str]:
    """The line's own PreemptMode if that says what becomes of a victim, and otherwise the site's."""
    modes = line.word("PreemptMode", "cluster").split(",")
    if set(modes) <= {"cluster", *_OTHER_MODES}:
        return conf.settings.word("PreemptMode", "off").split(",")
    return modes


def _victim_table(source: Source, line: Settings, owner: str, grace_time: float) -> Table:
    """The keys of a QOS or partition whose jobs could be preempted. It is empty if they run on."""
    modes = _modes(source.conf, line)
    if "suspend" in modes or "on" in modes:
        reason = "jobs are not suspended, but run on"
        source.gaps.append(Gap("PreemptMode", ",".join(modes).upper(), owner, reason))
    mode = victim_mode(source.conf, line)
    if mode == "off":
        return {}
    return stated({"preempt_mode": mode, "grace_time": int(grace_time)})


def _add_other_modes(source: Source, line: Settings, owner: str = "") -> None:
    """List the parts of a PreemptMode that say more than what becomes of a victim."""
    for mode in line.peek("PreemptMode").lower().split(","):
        if mode in _OTHER_MODES:
            source.gaps.append(Gap("PreemptMode", mode.upper(), owner, _OTHER_MODES[mode]))
