"""Which jobs give way to others, and what becomes of them."""

from batchcast.experiments.slurm.importing.source import Gap, Source
from batchcast.workloads.slurm.settings import Settings


def preempts_by(source: Source) -> str:
    """What decides who gives way: "qos", "partition_prio" or "none"."""
    settings = source.conf.settings
    is_off = settings.word("PreemptMode", "off") == "off"
    kind = settings.word("PreemptType", "none")
    return "none" if is_off else kind


def victim_mode(source: Source, line: Settings, owner: str) -> str:
    """What becomes of the jobs of a QOS or partition: "requeue", "cancel", or "off" for nothing."""
    settings = source.conf.settings
    text = line.word("PreemptMode", "cluster")
    if set(text.split(",")) <= {"cluster", "within", "priority", "gang"}:
        text = settings.word("PreemptMode", "off")
    modes = text.split(",")
    if "suspend" in modes or "on" in modes:
        source.gaps.append(Gap("PreemptMode", text.upper(), owner, "jobs are not suspended, but run on"))
    if "requeue" in modes:
        return "requeue" if settings.number("JobRequeue", 1) else "cancel"
    return "cancel" if "cancel" in modes else "off"


def add_other_modes(source: Source, line: Settings, owner: str = "") -> None:
    """List the parts of a PreemptMode that say more than what becomes of a victim."""
    reasons = {
        "gang": "jobs don't take turns on a core",
        "within": "a QOS doesn't preempt its own jobs",
        "priority": "a job may preempt one with a higher priority than its own",
    }
    for mode in line.peek("PreemptMode").lower().split(","):
        if mode in reasons:
            source.gaps.append(Gap("PreemptMode", mode.upper(), owner, reasons[mode]))
