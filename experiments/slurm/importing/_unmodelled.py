"""List the settings that affect scheduling or power, and that the scenario does not follow."""

import re
from collections import defaultdict
from collections.abc import Iterator

from batchcast.experiments.slurm.importing._accounting import association_name
from batchcast.experiments.slurm.importing.preemption import _preempts_by
from batchcast.experiments.slurm.importing.source import Gap, Source
from batchcast.workloads.slurm.hostlist import compress
from batchcast.workloads.slurm.settings import Setting, Settings
from batchcast.workloads.units import some


def _any_of(patterns: str) -> re.Pattern[str]:
    """White space parts the patterns. A line that begins with "|" goes on with the one before it."""
    return re.compile(re.sub(r"\s+\|?", "|", patterns.strip()), re.IGNORECASE)


# Each pattern is matched against all of "Key=Value", or of "Key=Item" for an item of a list.
# These have no bearing on when or where a job runs: addresses, files, logging, security and the like.
_BESIDE_THE_POINT = _any_of(r"""
    (Accounting|AcctGather|Auth|Backup|Bcast|Certmgr|Certgen|Cluster|Communication|Control|Cred|Crypto|Data
    |Debug|Eio|ExtSensors|First|GetEnv|Group|Hash|Http|JobAcct|JobComp|JobContainer|JobCredential|JobFile
    |KeepAlive|Launch|Log|Mail|Message|Metrics|Mpi|Namespace|Plugin|Private|Proctrack|Propagate|Reconfig|Route
    |Salloc|Sbcast|Scron|Slurmd|SlurmSched|SlurmUser|Slurm_|Srun|StateSave|Switch|Task|TCP|TLS|TmpFS|Track|Tree
    |Unkillable|Url|UsePam|X11|Slurmctld(?!Parameters)|Cache|Checkpoint|Chos|Layouts|MsgAggr|DefaultStorage
    |Serializer|Compress|Interactive|Multiple_|Next_|Boot_|HealthCheck|Port|NodeAddr|NodeHostname|Reason|CpuBind
    |Hidden|Total|Energy|Profile|PMIx|Storage|Comment|Extra)\S*?=.*
    (BatchStartTimeout|DisableRootJobs|EpilogMsgTime|FastSchedule|GresTypes|KillOnBadExit|MaxDBDMsgs|MaxJobId
    |MaxNodeCount|MaxStepCount|MinJobAge|PrEp\w+|\w*logTimeout|RebootProgram|ResumeFailProgram|ReturnToService
    |Resv(Pro|Epi)log|Scheduler(Port|Auth|RootFilter|TimeSlice)|VSizeFactor|WaitTime|JobRequeue|KillWait
    |DependencyParameters|MaxBatchRequeue|PlugStackConfig|CoreSpecPlugin|CpuFreqGovernors|TopologyParam
    |PrologFlags|MCSParameters|ID|DefaultQOS|TRES|NodeSets|SelectType|EnforcePartLimits|AllocNodes|TmpDisk
    |MaxArraySize|MaxTasksPerNode|CliFilter\w+|JobDefaults|Def(Mem|CPU)Per\w+|RequeueExit\w*|TRESWeights)=.*
    SchedulerParameters=(nohold_on|(en|dis)able_(user_top|job_|het)|permit_job|kill_invalid|max_(array|depend)
    |max_s(cript|ubmit)|s(alloc|batch)_wait|step_retry|no_(env|backup)|requeue_(setup|delay)|ignore_|spec_cores
    |allow_zero).*
    SlurmctldParameters=(?!.*(power_save|idle_on_node)).*
    SelectTypeParameters=CR_(CORE_DEFAULT_DIST_BLOCK|ONE_TASK_PER_CORE)
    Flags=(DenyOnLimit|NoDecay|PartitionMinNodes|PartitionQOS)
""")
# These are Slurm's defaults, at which the setting does nothing.
_SWITCHED_OFF = _any_of(r"""
    [^=]*=(|0|0\.0*|00:00:00|NO|NONE|ALL|UNLIMITED|INFINITE|Unknown|\w+/none|\w+/default|\w+/flat)
    MinNodes=1 MaxJobCount=10000 GpuFreqDef=high,memory=high
""")
_ON_DESPITE_APPEARANCES = _any_of(r"(Grp\w+|Max(Jobs|Submit)\w*)=0 OverTimeLimit=(UNLIMITED|INFINITE)")

# Settings that change little or nothing in a replay. They come last, in one line for each reason.
_MINOR = {
    "it acts when a job is submitted, so the log shows its effect": r"""
        (Allow(Acc|Groups|Qos)|Deny|RootOnly|ReqResv|Alternate|JobSubmit|MaxMemPer|\w*Submit|MaxJobCount
        |Min(Nodes|TRES)|MaxTRES(PerNode|MinsPerJob)|Flags=RequiresReservation).*""",
    "a pass of the scheduler takes no time here": r"""
        SchedulerParameters=(bf_continue|bf_max_time|bf_yield|max_rpc|sched_min_int|max_sched_time
        |build_queue).*""",
    "jobs run as long as they did in the log": r"(OverTimeLimit|InactiveLimit|ResvOverRun|\w+FreqDef)=.*",
    "a job holds its nodes only while it runs": r"((Pro|Epi)log(Slurmctld)?(\[\d+\])?|CompleteWait)=.*",
    "a node takes boot_time to boot, and never fails to": r"ResumeTimeout=.*",
}
_MAJOR = {
    "allocations of time never run out here": r"Grp(TRESMins|Wall)=.*",
    "jobs are placed without regard to the network": r"(Topology\w*|ExclusiveTopo)=.*",
    "different users' jobs share nodes": r"ExclusiveUser=.*",
    "all waiting jobs gain priority with age": r"\w+Accrue\w*=.*",
    "whether a job may keep nodes doesn't depend on its owner": r"MinPrioThreshold=.* Flags=NoReserve",
    "a job may be preempted as soon as it has started": r"PreemptExemptTime=.*",
    "of what running jobs have asked for, only core time counts": r"\w+TRESRunMins\w*=.*",
    "only cores, nodes, memory and GPUs in all count": r"Licenses=.* \w*TRES\w*=.*",
}
_MOST_ALIKE = 3  # on one line
_REASONS = {_any_of(patterns): reason for reason, patterns in (_MINOR | _MAJOR).items()}


def add_unread(source: Source) -> None:
    """Call this last, when everything that is modelled has been read."""
    _pass_over_unused(source)
    for owner, settings in _all_settings(source):
        for setting in filter(_matters, settings.unread()):
            text = f"{setting.name}={setting.value}"
            reason = next((reason for pattern, reason in _REASONS.items() if pattern.fullmatch(text)), "")
            source.gaps.append(Gap(setting.name, setting.value, owner, reason))


def describe(gaps: list[Gap]) -> list[str]:
    """A line for each setting, and then the minor ones. One that many have is shown for the first few."""
    alike = defaultdict(list)
    for gap in dict.fromkeys(gaps):
        alike[gap.name, _option(gap), gap.reason].append(_spelled(gap))
    lines = []
    minor = defaultdict(list)
    for (*_, reason), same in alike.items():
        if reason in _MINOR:
            minor[reason].append(some(same, 1))
        elif reason:
            lines.append(f"{some(same, _MOST_ALIKE)}: {reason}")
        else:
            lines.append(some(same, _MOST_ALIKE))
    return lines + [f"{', '.join(settings)}: {reason}" for reason, settings in minor.items()]


def _option(gap: Gap) -> str:
    """The flag or the item of a list that a gap is about, so that each gets a line. Or else ""."""
    if gap.name == "Flags":
        return gap.value
    if gap.owner and "=" not in gap.value:
        return ""
    name = re.match(r"[A-Za-z][^=]*", gap.value)
    return name[0] if name else ""


def _spelled(gap: Gap) -> str:
    setting = f"{gap.name}={gap.value}"
    return f"{setting} ({gap.owner})" if gap.owner else setting


def _pass_over_unused(source: Source) -> None:
    """Count as read what only matters to a part of Slurm that the site has switched off."""
    conf = source.conf
    conf.settings.options("SlurmctldParameters")  # so that each is judged by itself
    for line in conf.partitions.values():
        line.ignore("TRESBillingWeights")  # under priority/multifactor, its items have been read one by one
    if _preempts_by(source) == "none":
        conf.settings.options("SchedulerParameters").ignore("preempt_.*")
        for settings in (conf.settings, *source.database.qos.values()):
            settings.ignore("PreemptParameters|PreemptExemptTime")


def _matters(setting: Setting) -> bool:
    text = f"{setting.name}={setting.value}"
    if _ON_DESPITE_APPEARANCES.fullmatch(text):
        return True
    is_default = (setting.name.lower(), setting.value) == ("resumetimeout", "60")
    return not (is_default or _BESIDE_THE_POINT.fullmatch(text) or _SWITCHED_OFF.fullmatch(text))


def _all_settings(source: Source) -> Iterator[tuple[str, Settings]]:
    conf = source.conf
    yield "", conf.settings
    yield from ((f"partition {name}", line) for name, line in conf.partitions.items())
    hosts = defaultdict(list)
    for host, node in conf.nodes.items():
        hosts[node.line].append(host)
    yield from ((f"nodes {compress(names)}", line) for line, names in hosts.items())
    yield from ((f"QOS {name}", row) for name, row in source.database.qos.items())
    yield from ((association_name(row), row) for row in source.database.associations)
