"""Which of a table's columns is which, by our names, the usual synonyms or the user's mapping."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.readers.tables._units import (
    COUNTS,
    JOULES,
    MEBIBYTES,
    SECONDS,
    THOUSANDTHS,
    WATTS,
    Units,
    split_unit,
    title_words,
    unit_called,
    unit_name,
)
from batchcast.workloads.units import some

# Spelled in lower case without separators or units, the best first.
_SYNONYMS = {
    "job_id": "jobid id job jobnumber idjob jobno jobidraw",
    "submit": "submit submittime submissiontime submission submitted submittedat timesubmit subtime arrival "
    "arrivaltime queued queuedat queuedtimestamp ctime qtime submitdate submittimestamp "
    "creationtime creationtimestamp createtime createdat created",
    "eligible": "eligible eligibletime timeeligible etime",
    "start": "start starttime started startedat timestart startingtime starttimestamp startdate "
    "scheduledtime scheduledat",
    "end": "end endtime ended endedat timeend finish finishtime finished finishedat endtimestamp enddate "
    "completiontime completedat deletiontime deletiontimestamp deletedat",
    "wait": "wait waittime waitingtime queuewait queuewaittime pendtime pendingtime",
    "suspended": "suspended timesuspended suspendedtime",
    "runtime": "runtime elapsed elapsedtime elapsedraw duration wallduration executiontime "
    "walltimeused usedwalltime",
    "time_limit": "timelimit wallclockreq walltimereq requestedtime reqtime requestedwalltime reqwalltime "
    "walltimerequested walltimelimit wallclocklimit limit walltime",
    "cores": "cores ncpus cpus numcores ncores numcpus alloccpus cpusalloc numcoresalloc coresused "
    "processors procs nprocs numprocs slots cpucount corecount cpu processorsreq cpusreq reqcpus "
    "coresreq numcoresreq requestedcores coresrequested requestednumberofresources",
    "nodes": "nodes nnodes numnodes nodecount allocnodes nodesalloc numnodesalloc nodesused nodesreq "
    "reqnodes numnodesreq nodesrequested",
    "cores_per_node": "corespernode cpuspernode procspernode processorspernode ppn",
    "gpus": "gpus ngpus numgpus gpu gpucount gpusalloc numgpusalloc gpusreq numgpusreq",
    "memory_requested_mib": "memoryrequested memreq reqmem requestedmemory memoryreq memrequested "
    "requestedmem memoryrequest memalloc memory mem",
    "memory_peak_mib": "memorypeak peakmemory peakmem mempeak maxrss memused usedmem memoryused usedmemory "
    "maxmem maxmemory",
    "user": "user username userid owner uid iduser",
    "account": "account project projectname accountname group groupid",
    "name": "name jobname application app",
    "partition": "partition queue queuename partitionname",
    "state": "state status jobstate finalstate jobstatus",
    "qos": "qos qosname idqos",
    "gpu_type": "gputype gpumodel",
    "features": "features constraints constraint",
    "exclusive": "exclusive",
    "memory_per_core": "memorypercore",
    "het_job": "hetjob hetjobid packjobid",
    "array_job": "arrayjob arrayjobid idarrayjob",
    "array_throttle": "arraythrottle arraymaxtasks",
    "nice": "nice",
    "reservation": "reservation reservationname",
    "twin": "twin",
    "memory_needed_mib": "memoryneeded",
    "step_failed": "stepfailed",
    "step_out_of_memory": "stepoutofmemory",
    "depends_on": "dependson depends depend dependency dependencies predecessors predecessor precedingjob",
    "eligible_lag": "eligiblelag",
    "power_w": "power avgpower averagepower meanpower poweravg powermean jobpower powerdraw watts avgwatts",
    "node_power_w": "nodepower powerpernode avgpowerpernode averagepowerpernode meanpowerpernode "
    "avgnodepower meannodepower wattspernode",
    "energy_j": "consumedenergyraw consumedenergy energy energyused energyconsumed totalenergy jobenergy "
    "energyconsumption",
    "metered_nodes": "meterednodes",
    "hosts": "hosts nodelist hostlist",
    "submit_date": "submitdate",
    "timezone": "timezone",
}
TIMES = ("submit", "eligible", "start", "end")
DURATIONS = ("runtime", "time_limit", "wait", "suspended", "eligible_lag")
SIZES = ("memory_requested_mib", "memory_peak_mib", "memory_needed_mib")
METERS = {"power_w": WATTS, "node_power_w": WATTS, "energy_j": JOULES}  # the best first
SLURM_ENERGY = ("consumedenergyraw", "consumedenergy")  # in joules, and of whole nodes
DIVISIBLE = ("cores", "gpus")  # counts that some systems give in fractions
EXIT_CODES = ("exitstatus", "jobexitstatus", "exitcode", "jobexitcode", "returncode")  # stand in for a state

_MOST_LISTED = 60

# A pod starts when it is scheduled, and ends when it is deleted. Other jobs need not, so a column with such
# a word counts only if the table has no wait, or no run time.
_STAND_INS = {"start": ("wait", "scheduled"), "end": ("runtime", "delet")}

# Titles of counts are also put together from a noun and words like "num".
_NOUNS = {"cores": "core cpu processor proc slot vcpu", "nodes": "node host", "gpus": "gpu"}
_COUNT_TITLES = (
    *("{}num", "{}snum", "num{}", "num{}s", "n{}", "n{}s", "{}count", "{}cnt", "numberof{}s", "{}number"),
    *("total{}s", "{}stotal", "allocated{}s", "{}sallocated", "alloc{}s", "used{}s", "{}sused"),
    *("num{}salloc", "requested{}s", "{}srequested", "req{}s", "{}sreq", "{}req", "num{}sreq"),
    *("{}request", "{}requests", "{}requested", "request{}", "request{}s", "requested{}", "{}s"),
)
_KEYS = {name: keys.split() for name, keys in _SYNONYMS.items()}
for _name, _nouns in _NOUNS.items():
    _KEYS[_name] += [title.format(noun) for title in _COUNT_TITLES for noun in _nouns.split()]
_KEYS["nodes"].remove("hosts")  # which are names, unless their cells show otherwise
_KEYS["state"] += [
    f"{before}{noun}{after}"
    for noun in ("state", "status", "outcome", "result")
    for after in ("text", "name", "str", "string", "label", "desc", "description", "")
    for before in ("", "job", "task", "final", "end", "completion", "termination", "exit", "jobexit")
    if before + noun + after not in EXIT_CODES
]
_KEYS["state"] += EXIT_CODES

# A title with one of the first words may count cores, unless it has one of the second.
_CORE_WORDS = re.compile(r"[nv]?(cpu|core|proc|processor|slot|thread|task)s?|ppn")
_MEASURE_WORDS = re.compile(
    r"time|hours?|hrs?|h|s|sec\w*|ms|eff\w*|util\w*|usage|load|percent|pct|power|watts?|w|energy|freq\w*"
    r"|temp\w*|type|model|mem\w*|id|name"
)


@dataclass(frozen=True)
class Column:
    """A column of the table. Units are in seconds, MiB, watts, joules or whole cores."""

    position: int
    title: str
    unit: float | None = None  # as its title or the other columns show
    shown_unit: float | None = None  # the one in which its bare numbers are read, if it has any
    remark: str = ""  # why it is read so, where its title doesn't tell


def _units_of(name: str) -> Units:
    """The units that one of our columns may have."""
    if name in (*TIMES, *DURATIONS):
        return SECONDS
    if name in SIZES:
        return MEBIBYTES
    return COUNTS if name in DIVISIBLE else METERS.get(name, {})


def title_key(title: str) -> str:
    """A title as the synonyms spell it."""
    key, unit = split_unit(title, SECONDS)
    return key if unit else split_unit(title, MEBIBYTES)[0]


def match_columns(titles: Sequence[str], mapping: Mapping[str, str]) -> dict[str, Column]:
    """The table's columns by our names. The mapping goes from our names to its titles."""
    found = {}
    for name, wanted in mapping.items():
        if column := _named_column(titles, name, wanted):
            found[name] = column
    plain = _by_key(titles, {})
    with_units = {
        **dict.fromkeys((*TIMES, *DURATIONS), _by_key(titles, SECONDS)),
        **dict.fromkeys(SIZES, _by_key(titles, MEBIBYTES)),
        "cores": _by_key(titles, THOUSANDTHS),
        **{name: _meters_by_key(titles, units) for name, units in METERS.items()},
    }
    for name, keys in _KEYS.items():
        by_key = with_units.get(name, plain)
        taken = {column.position for column in found.values()}
        free = (by_key[key] for key in keys if key in by_key and by_key[key].position not in taken)
        if name not in mapping and (column := next(free, None)):
            found[name] = column
    for name, (better, word) in _STAND_INS.items():
        if better in found and name in found.keys() - mapping.keys() and word in found[name].title.lower():
            del found[name]
    meters = sorted((name for name in METERS if name in found), key=lambda name: name not in mapping)
    for name in meters[1:]:
        if name not in mapping:
            del found[name]
    return found


def _meters_by_key(titles: Sequence[str], units: Units) -> dict[str, Column]:
    """Energy has no usual unit, and "power" alone may be anything. So those titles must give theirs."""
    return {
        key: column
        for key, column in _by_key(titles, units).items()
        if column.unit or key in SLURM_ENERGY or (units is WATTS and key != "power")
    }


def unread_meters(titles: Iterable[str]) -> list[str]:
    """A sentence for each of these titles that would be read as power or energy if it had a unit."""
    return [
        f'{title} has no unit, so it meters no job; columns = {{{name} = "{title} ({unit})"}} gives one.'
        for title in titles
        for name, unit in (("power_w", "W"), ("energy_j", "kWh"))
        if title_key(title) in _KEYS[name]
    ]


def _by_key(titles: Sequence[str], units: Units) -> dict[str, Column]:
    """The columns by their titles less such a unit. Another kind stays, as "cpu_hours" are no cores."""
    columns: dict[str, Column] = {}
    for position, title in enumerate(titles):
        key, unit = split_unit(title, units)
        if unit or not title.lower().endswith(("_s", " s", "[s]")):  # seconds, and no plural
            columns.setdefault(key, Column(position, title, unit))
    return columns


def _named_column(titles: Sequence[str], name: str, wanted: str) -> Column | None:
    """The column that the user names, by its title or like "duration (ms)" to give its unit as well."""
    stated = None
    if wanted not in titles and (parts := re.fullmatch(r"(.+?) *\((\w+|%)\)", wanted)):
        stated = unit_called(parts[2], _units_of(name))
        wanted = parts[1] if stated else wanted
    alike = [title for title in titles if title == wanted]
    alike += [title for title in titles if title_key(title) == title_key(wanted)]
    if not alike:
        return None
    units = THOUSANDTHS if name in DIVISIBLE else _units_of(name)
    unit = stated or split_unit(alike[0], units)[1] or split_unit(wanted, units)[1]
    return Column(titles.index(alike[0]), alike[0], unit)


def find_columns(file: str, titles: Sequence[str], mapping: Mapping[str, str]) -> dict[str, Column]:
    """The columns, or an error that names what is missing."""
    found = match_columns(titles, mapping)
    for name, title in mapping.items():
        if name not in _SYNONYMS:
            raise InputError(
                f"columns: {name!r} is not a column of the job table; {suggest(name, _SYNONYMS)}"
            )
        if name not in found:
            raise InputError(f"{file}: no column is called {title!r}; {suggest(title, titles)}")
    has_span = "end" in found and ("start" in found or "wait" in found)
    needed = {"submit": True, "runtime": not has_span, "cores": not _counts_only_nodes(found, titles)}
    for name, is_needed in needed.items():
        if is_needed and name not in found:
            listed = ", ".join(title[:30] for title in titles[:30])
            raise InputError(
                f'{file}: no column for {name} among {listed}; name it with columns = {{{name} = "..."}}'
            )
    return found


def _counts_only_nodes(found: Mapping[str, Column], titles: Sequence[str]) -> bool:
    """Whether the nodes give the jobs' sizes, and no column that we don't know looks like the cores."""
    if "nodes" not in found or "cores_per_node" in found:
        return "nodes" in found
    known = {column.title for column in found.values()}
    return not any(
        any(map(_CORE_WORDS.fullmatch, words)) and not any(map(_MEASURE_WORDS.fullmatch, words))
        for words in map(title_words, set(titles) - known)
    )


def describe(columns: Mapping[str, Column], titles: Sequence[str], kept: Iterable[int]) -> list[str]:
    """Sentences that say which column was taken for what, in which unit, and which went unused."""
    used = []
    for name, column in sorted(columns.items(), key=lambda item: item[1].position):
        unit = unit_name(column.shown_unit, _units_of(name)) if column.shown_unit else ""
        details = ", ".join(filter(None, [unit, column.remark]))
        taken = name if column.title == name else f"{column.title} as {name}"
        used.append(f"{taken} ({details})" if details else taken)
    sentences = [f"Columns used: {', '.join(used)}."]
    positions = {column.position for column in columns.values()}.union(kept)
    unused = [title[:40] for position, title in enumerate(titles) if title and position not in positions]
    if unused:
        sentences.append(f"Columns not used: {some(unused, _MOST_LISTED)}. The option columns can name them.")
    return sentences
