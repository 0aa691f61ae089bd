"""What `collect` asks Slurm. Every command here only reads.

The commands are shell text, in which $from and $to are the ends of the period that is asked about.
Without --local, a member of a federation may answer for its siblings too.
"""

from dataclasses import dataclass

from batchcast.workloads.slurm.snapshot import JOB_DELIMITER


@dataclass(frozen=True)
class Query:
    """A command, and the file of the snapshot that keeps what it prints."""

    name: str
    what: str  # how to call it, if it must be left out
    command: str
    header: str = ""  # Slurm's own titles change between versions, so tables get these
    unless: str = ""  # a line of the configuration under which there is nothing to ask for
    filter: str = "cat"  # what the output passes through: see filters.sh.jinja


def _table(name: str, what: str, command: str, columns: str, unless: str = "") -> Query:
    titles = columns.split()
    return Query(name, what, command + ",".join(titles), "|".join(titles), unless)


_SHOW = "sacctmgr --readonly -n -P show"
_LIMITS = """GrpJobs GrpTRES GrpSubmitJobs GrpJobsAccrue GrpTRESMins GrpTRESRunMins GrpWall
    MaxTRESPerJob MaxTRESPerNode MaxTRESMinsPerJob MaxWall"""

SITE = (
    Query("config", "the configuration", "scontrol --local show config", filter="clean_config"),
    Query("nodes", "the nodes", "scontrol --local -a -o show nodes", filter="clean_records"),
    Query("partitions", "the partitions", "scontrol --local -a -o show partitions", filter="clean_records"),
    Query(
        "reservations-now",
        "the current reservations",
        "scontrol --local -o show reservations",
        filter="clean_records",
    ),
    _table(
        "qos",
        "the QOS",
        f"{_SHOW} qos format=",
        f"""Name Priority Preempt PreemptMode PreemptExemptTime GraceTime Flags UsageFactor UsageThreshold
        {_LIMITS} MinTRESPerJob MaxJobsPerUser MaxTRESPerUser MaxSubmitJobsPerUser MaxJobsAccruePerUser
        MaxJobsPerAccount MaxTRESPerAccount MaxSubmitJobsPerAccount MaxJobsAccruePerAccount
        LimitFactor MinPrioThreshold MaxTRESRunMinsPerUser MaxTRESRunMinsPerAccount""",
    ),
    _table(
        "associations",
        "the accounts and associations",
        f"{_SHOW} associations format=",
        f"""Cluster ID Account User Partition ParentName Share Priority DefaultQOS
        {_LIMITS} MaxJobs MaxSubmitJobs MaxJobsAccrue MinPrioThreshold""",
    ),
    _table(
        "reservations",
        "the past reservations",
        f'{_SHOW} reservations start="$from" end="$to" format=',
        "Cluster Name Start End Flags Associations TRES NodeNames",
    ),
    _table(
        "events",
        "the node events",
        f'{_SHOW} events start="$from" format=',
        "Cluster Event NodeName Start End State ClusterNodes",
    ),
    _table(
        "shares",
        "the fair-share usage",
        "sshare -a -n -P --format=",
        "Account User Partition RawShares NormShares RawUsage EffectvUsage FairShare LevelFS",
    ),
    Query(
        "priorities",
        "the waiting jobs' priorities",
        "sprio --local -h -o '%i|%r|%u|%Y|%S|%A|%B|%F|%J|%P|%Q|%N|%T'",
        "JobID|Partition|User|Priority|Site|Age|Assoc|FairShare|JobSize|PartitionFactor|QOSFactor|Nice|TRES",
        unless="PriorityType *= priority/basic",
    ),
)

# Fair share remembers usage from before the log. It is fetched in periods that end so many days before.
USAGE_DAYS = (0, 2, 7, 14, 28, 56, 112)
USAGE = _table(
    "usage",
    "the usage before the first day",
    "sreport --local -n -P -t seconds -T cpu,billing "
    'cluster AccountUtilizationByUser start="$from" end="$to" format=',
    "Accounts Login TresName Used",
    unless="PriorityType *= priority/basic|PriorityWeightFairShare *= 0$",
)

# In a job's name or an error, what follows one of these is hidden.
SECRET_WORDS = "password|passwd|passphrase|secret|token|api.?key|bearer|authorization|credentials"

# The script adds SubmitLine, where Slurm has it.
JOB_FIELDS = (
    "JobID,JobIDRaw,User,Account,Partition,QOS,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,State,"
    "NNodes,NCPUS,NTasks,ReqMem,ReqTRES,AllocTRES,MaxRSS,TRESUsageInTot,NodeList,Reservation,Priority,Flags,"
    "ConsumedEnergyRaw,Constraints,JobName"
)
# With no --state, sacct gives all that were eligible in the period, whether they ended, still run or wait.
JOBS = f'sacct --local -a -D -P --noconvert --delimiter=\'{JOB_DELIMITER}\' -S "$from" -E "$to" -o "$fields"'
