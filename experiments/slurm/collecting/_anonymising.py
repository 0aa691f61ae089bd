"""Copy a snapshot with pseudonyms in place of its names.

Nothing passes unless it is listed here as a kind of name or as harmless. So a field that a later Slurm adds
can't give a site away. The copy of slurm.conf is left behind, since its comments and paths can't be cleaned.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from batchcast.experiments.slurm.collecting import _queries
from batchcast.workloads.anonymise import pseudonyms, rename_words, without_details
from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.conf import ShownSettings
from batchcast.workloads.slurm.damage import write_contents
from batchcast.workloads.slurm.snapshot import JOB_DELIMITER, Row, Snapshot

# The kind of name in each field that holds names, alone or in a list.
_NAMES = {
    field: kind
    for kind, fields in {
        "user": "user users login",
        "account": "account accounts parentname allowaccounts denyaccounts",
        "partition": "partition partitionname alternate suspendexcparts",
        "qos": "qos name preempt defaultqos allowqos denyqos",
        "reservation": "reservation reservationname",
        "cluster": "cluster clustername",
        "feature": "constraints availablefeatures activefeatures",
        "group": "groups allowgroups",
    }.items()
    for field in fields.split()
}
_JOB_TITLES = {*_queries.JOB_FIELDS.lower().split(","), "submitline"}
_HOSTS = {"nodelist", "nodename", "nodenames", "nodes", "clusternodes", "suspendexcnodes"}
_SLURMS_WORDS = {"", "ALL", "root", "(null)", "N/A", "NONE", "None assigned"}

# What is kept from scontrol's lines, beside names.
_HARMLESS = re.compile(
    r"format|version|since|until|timezone|slurm_version|accountingstorage(enforce|type)|enforcepartlimits"
    r"|fairsharedampeningfactor|(def|max)(mem|cpu)per\w+|overtimelimit|killwait|jobrequeue|returntoservice"
    r"|priority(?!site|param)\w*|preempt(type|mode|exempttime|parameters)|scheduler(type|parameters|timeslice)"
    r"|selecttype\w*|(suspend|resume)(time|timeout|rate)|suspendexcstates|topologyplugin"
    r"|cpu(tot|efctv|speclist)|corespeccount|memspeclimit|boards|sockets|corespersocket|threadspercore"
    r"|realmemory|gres|weight|state|default|(default|max|grace)time|(max|min)nodes|maxcpusper\w+|oversubscribe"
    r"|exclusive\w*|lln|rootonly|reqresv|powerdownonidle|tresbillingweights|starttime|endtime|flags|tres"
)
# Of these, it only matters that they are set.
_PRESENCE = {"suspendprogram", "resumeprogram", "jobsubmitplugins", "licenses", "prioritysitefactorplugin"}
_STANDARD_RESOURCE = re.compile(r"(cpu|mem|node|billing|energy|vmem|pages|fs/disk|(gres/)?gpu\w*)\b.*", re.I)


def write_anonymised(snapshot: Snapshot, folder: Path) -> None:
    """Fill an empty folder. The key behind the pseudonyms is random, and is then forgotten."""
    names = _Renamer()
    in_force = ShownSettings(snapshot)  # with what only the files say, as they are left behind
    (folder / "jobs").mkdir()
    (folder / "usage").mkdir()

    def write(name: str, lines: list[str]) -> None:
        if snapshot.has(name):
            (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")

    def pairs(record: Row) -> list[str]:
        return [f"{key}={value}" for key, value in snapshot.spelled(names.record(record)).items()]

    # TZ may be the path of a file.
    about = snapshot.about | {"timezone": snapshot.timezone or ""}
    write("snapshot", [*pairs(about), "Anonymised=yes"])
    write("config", pairs(in_force.configuration))
    left_out = [f"{without_details(sentence)}\n" for sentence in snapshot.left_out]
    (folder / "left-out.txt").write_text("".join(left_out), "utf-8")
    write("partitions", [" ".join(pairs(record)) for record in in_force.partitions])
    for name in ("nodes", "reservations-now"):
        write(name, [" ".join(pairs(record)) for record in snapshot.records(name)])

    tables = {query.name: query.header for query in _queries.SITE if query.header}
    tables |= dict.fromkeys(snapshot.usage_periods, _queries.USAGE.header)
    for name, header in tables.items():
        write(name, [header, *(names.row(name, header, row) for row in snapshot.table(name))])
    for file in snapshot.job_files:
        _copy_jobs(file, folder / "jobs" / file.name, names)
    write_contents(folder)


def _copy_jobs(source: Path, target: Path, names: "_Renamer") -> None:
    with (
        source.open(encoding="utf-8-sig", errors="replace") as lines,
        target.open("w", encoding="utf-8") as out,
    ):
        header = next(lines, "")
        titles = header.strip().lower().split(JOB_DELIMITER)
        if header and not _JOB_TITLES.issuperset(titles):
            raise InputError(f"{source}: its columns are not those of `collect`, so it can't be anonymised")
        out.write(header)
        rules = [names.rule(title) for title in titles]
        for line in lines:
            fields = line.rstrip("\n").split(JOB_DELIMITER)
            if len(fields) == len(rules):
                renamed = [rule(field) for rule, field in zip(rules, fields, strict=True)]
                out.write(JOB_DELIMITER.join(renamed) + "\n")
            elif line.strip():
                out.write(f"?{JOB_DELIMITER}?\n")  # still counts as a record that can't be read


class _Renamer:
    """Gives each name one pseudonym, in whichever file and field it stands."""

    def __init__(self) -> None:
        self._pseudonym = pseudonyms()

    def record(self, record: Row) -> Row:
        """What may be shown of the configuration, or of a node, partition or reservation."""
        shown = {}
        for key, value in record.items():
            if key in _PRESENCE:
                shown[key] = value if value in _SLURMS_WORDS else "hidden"
            elif key in _NAMES or key in _HOSTS or _HARMLESS.fullmatch(key):
                shown[key] = self.rule(key)(value)
            elif key == "authinfo":  # it also sets how long a requeued job waits
                shown[key] = ",".join(re.findall(r"cred_expire=\d+", value))
            elif key == "slurmctldparameters":  # its flags affect power saving, and its values may be paths
                shown[key] = ",".join(item for item in value.split(",") if re.fullmatch(r"\w+(=\d+)?", item))
        return shown

    def row(self, table: str, header: str, row: Row) -> str:
        """A line of a table. Its columns are those that `queries` asked for, so none is unknown."""
        fields = []
        for title in header.lower().split("|"):
            is_reservation = (table, title) == ("reservations", "name")
            fields.append(self.rule("reservation" if is_reservation else title)(row.get(title, "")))
        return "|".join(fields)

    def rule(self, field: str) -> Callable[[str], str]:
        """What to do with each value of a field."""
        if field in _NAMES:
            return cache(lambda text: self._names(_NAMES[field], text))
        if field in _HOSTS:
            return self._hosts
        if field == "jobname":
            return cache(lambda text: rename_words(text, self._pseudonym))
        if field == "submitline":
            return cache(self._submit_line)
        if field == "state":
            return lambda text: text.partition(" by ")[0]  # "CANCELLED by 501" has a user's id
        if field.endswith("tresname"):
            return str
        if "tres" in field:
            return self._resources
        if field == "gres":
            return lambda text: ",".join(re.findall(r"\bgpu(?::[\w.-]+)*", text))
        return str

    def _names(self, kind: str, text: str) -> str:
        """A name, or several in a list or a constraint. A "-" before one denies it, and "*2" counts it."""
        if text in _SLURMS_WORDS:
            return text

        def rename(name: re.Match[str]) -> str:
            return name[0] if name[0] == "root" else self._pseudonym(kind, name[0])

        return re.sub(r"(?<![*\w])[^-,&|*()\[\]][^,&|*()\[\]]*", rename, text)

    def _hosts(self, text: str) -> str:
        """Only the letters change, so that ranges such as n[1-4] still hold the same nodes."""
        if text in _SLURMS_WORDS:
            return text
        return re.sub(r"[^\W\d_]+", lambda word: self._pseudonym("word", word[0]), text)

    def _submit_line(self, text: str) -> str:
        def rename(option: re.Match[str]) -> str:
            return f"--{option[1]}={self._names(option[1], option[2])}"

        only_gpus = re.sub(r"(?<=--gres=)\S+", lambda gres: self.rule("gres")(gres[0]), text)
        return re.sub(r"--(partition|reservation)=(\S+)", rename, only_gpus)

    def _resources(self, text: str) -> str:
        """Licences and other resources of a site's own keep their counts, and lose their names."""
        items = []
        for item in filter(None, text.split(",")):
            name, equals, count = item.partition("=")
            if equals and not _STANDARD_RESOURCE.fullmatch(name):
                item = f"{name.partition('/')[0]}/{self._pseudonym('word', name)}={count}"
            items.append(item)
        return ",".join(items)
