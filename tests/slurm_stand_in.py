"""A stand-in for Slurm, on which the printed advice is followed line by line, as an admin would follow it.

It keeps what slurmctld and the database keep, and writes that as a snapshot. Its rules are those of Slurm's
manuals and source, and it shares no code with the advice but that for lists of hosts.
"""

import re
import shlex
import subprocess

from batchcast.workloads.slurm.hostlist import compress, expand

EXCLUSIONS = ("SuspendExcNodes", "SuspendExcParts", "SuspendExcStates")
POWER_TIMES = ("SuspendTime", "SuspendTimeout", "ResumeTimeout")
INHERITED = ("MaxTRESPerJob", "MaxWall", "MaxJobs")  # by an association, from the one above it
ASSOCIATION_FIELDS = ("Share", "Priority", "ParentName", "GrpJobs", "GrpTRES", "GrpTRESRunMins", *INHERITED)
QOS_FIELDS = (
    *("Priority", "Preempt", "PreemptMode", "GraceTime", "Flags", "UsageFactor", "LimitFactor", "MaxWall"),
    *("GrpJobs", "GrpTRES", "GrpTRESRunMins", "MaxTRESPerJob", "MaxJobsPerUser", "MaxTRESPerUser"),
    *("MaxJobsPerAccount", "MaxTRESPerAccount", "MaxTRESRunMinsPerUser", "MaxTRESRunMinsPerAccount"),
)
NEW_IN = {"SuspendExcStates": "23.02", "Exclusive": "26.05"}


class Slurm:
    """`qos` has the fields of each QOS, and `associations` those of each "account" or "account/user"."""

    def __init__(self, folder, version, slurm_conf, qos, associations):
        self.folder = folder
        self.version = version
        self.file = folder / "conf" / "slurm.conf"
        self.file.parent.mkdir(parents=True)
        self.file.write_text(slurm_conf)
        self.qos = {name: dict(row) for name, row in qos.items()}
        self.associations = {name: dict(row) for name, row in associations.items()}
        self.restart()
        self.asleep = self.sleepers()
        self.ever_slept = set(self.asleep)

    # The admin

    def follow(self, lines):
        patch = [line for line in lines if line[:1] in "-+@ \\"]
        for line in lines:
            if line.startswith("# "):
                self._heed(line)
            elif line.startswith("--- "):
                command = ["patch", "-p0", "--fuzz=0", "--quiet"]
                subprocess.run(
                    command, input="\n".join(patch) + "\n", text=True, cwd=self.file.parent, check=True
                )
            elif line not in patch:
                self.run(line)

    def _heed(self, comment):
        if added := re.search(r"end slurm.conf with the line (\S+)", comment):
            self.file.write_text(f"{self.file.read_text()}{added[1]}\n")
        if "take that line out" in comment:
            self.file.write_text("".join(self.file.read_text().splitlines(keepends=True)[:-1]))
        if "restart slurmctld" in comment:
            self.restart()
        if "run `scontrol reconfigure`" in comment:
            self.reconfigure()

    def run(self, line):
        """Every node is idle, and time passes after each command."""
        program, verb, *words = shlex.split(line)
        {"scontrol": self._scontrol, "sacctmgr": self._sacctmgr}[program](verb, words)
        self._idle()

    # slurmctld

    def restart(self):
        self.config, self.nodes, self.partitions = {}, {}, {}
        for line in self.file.read_text().splitlines():
            pairs = dict(word.split("=", 1) for word in shlex.split(line, comments=True))
            assert all(self.version >= NEW_IN.get(key, "") for key in pairs), f"unknown key: {line}"
            if "NodeName" in pairs:
                assert self.version >= "26.05" or "SuspendTime" not in pairs, f"unknown key: {line}"
                self.nodes |= dict.fromkeys(expand(pairs.pop("NodeName")), pairs)
            elif "PartitionName" in pairs:
                name = pairs.pop("PartitionName")
                assert name not in self.partitions, f"a second line for {name}"
                self.partitions[name] = self._partition(pairs)
            else:
                self.config |= pairs
        preempts = self.config.get("PreemptMode", "OFF") != "OFF"
        assert preempts == ("PreemptType" in self.config), "PreemptType and PreemptMode are incompatible"

    def _partition(self, pairs):
        assert pairs.get("QOS", "normal") in self.qos, "the partition's QOS doesn't exist"
        if "Priority" in pairs:
            pairs["PriorityJobFactor"] = pairs["PriorityTier"] = pairs.pop("Priority")
        if pairs.get("Nodes") == "ALL":
            pairs["Nodes"] = compress(self.nodes)
        if self.version >= "26.05" and pairs.get("OverSubscribe") == "EXCLUSIVE":
            pairs |= {"OverSubscribe": "NO", "Exclusive": "NODE"}
        return pairs

    def reconfigure(self):
        config, partitions = self.config, self.partitions
        self.restart()
        flags = self.config.get("ReconfigFlags", "")
        kept = EXCLUSIONS if "KeepPowerSaveSettings" in flags else ()
        kept += ("SchedulerType", "PriorityType") if self.version < "23.11" else ()
        self.config = _without(self.config, kept) | _only(config, kept)
        for name, old in partitions.items():
            new = self.partitions.get(name, {})
            if "KeepPartInfo" in flags:
                self.partitions[name] = _without(old, POWER_TIMES) | _only(new, POWER_TIMES)
            elif "KeepPartState" in flags:
                new["State"] = old.get("State", "UP")
        self._idle()

    def _scontrol(self, verb, words):
        assert verb == "update"
        pairs = dict(word.split("=", 1) for word in words)
        if "PartitionName" in pairs:
            partition = self.partitions[pairs.pop("PartitionName")]
            assert not _only(pairs, POWER_TIMES), "scontrol can't set these"
            assert (pairs.get("QOS") or "normal") in self.qos
            partition |= pairs
        elif "NodeName" in pairs:
            assert pairs["State"] == "POWER_UP"
            if self.saves_power():
                self.asleep -= set(expand(pairs["NodeName"]))
        else:
            assert self.version >= "23.02"
            assert len(pairs) == len(_only(pairs, EXCLUSIONS)) == 1
            self.config |= pairs

    def _idle(self):
        self.asleep |= self.sleepers()
        self.ever_slept |= self.asleep

    def saves_power(self):
        lines = [self.config, *self.partitions.values(), *self.nodes.values()]
        return "ResumeProgram" in self.config and any(
            line.get("SuspendTime", "").isdecimal() for line in lines
        )

    def suspend_time(self, host):
        lines = [line for line in self.partitions.values() if host in expand(line["Nodes"])]
        times = [line["SuspendTime"] for line in lines if "SuspendTime" in line]
        longest = max(times, key=lambda time: float(time.replace("INFINITE", "inf")), default=None)
        return self.nodes[host].get("SuspendTime") or longest or self.config.get("SuspendTime", "INFINITE")

    def sleepers(self):
        """The nodes that can be switched off. A count spares no node for sure."""
        text = self.config.get("SuspendExcNodes", "")
        if self.version < "23.02":
            text = re.sub(r".*:\d+,?", "", text)
        elif ":" in text:
            text = ",".join(item for item in text.split(",") if ":" not in item)
        names = filter(None, self.config.get("SuspendExcParts", "").split(","))
        excluded = set(expand(text)).union(*(expand(self.partitions[name]["Nodes"]) for name in names))
        timed = {host for host in self.nodes if self.suspend_time(host).isdecimal()}
        return timed - excluded if self.saves_power() else set()

    # The database

    def _sacctmgr(self, verb, words):
        if verb == "add":
            assert words[0] == "qos"
            assert words[1] not in self.qos
            self.qos[words[1]] = {}
            return
        assert (verb, words[1]) == ("modify", "where")
        where = dict(word.split("=") for word in words[2 : words.index("set")])
        for row in self._rows(words[0], where):
            for word in words[words.index("set") + 1 :]:
                field, sign, value = re.fullmatch(r"(\w+)([-+]?)=(.*)", word).groups()
                field = {"Fairshare": "Share", "Parent": "ParentName"}.get(field, field)
                assert field in (QOS_FIELDS if words[0] == "qos" else ASSOCIATION_FIELDS), word
                assert field.endswith("Factor") or "." not in value, f"{word} is not a whole number"
                row[field] = _modified(field, row.get(field, ""), sign, value)

    def _rows(self, kind, where):
        names = where["name"].split(",")
        if kind == "qos":
            return [self.qos[name] for name in names]
        assert where["cluster"] == self.config["ClusterName"]
        if kind == "account":
            return [self.associations[name] for name in names]
        pairs = [name.split("/") for name in self.associations if "/" in name]
        found = [pair for pair in pairs if pair[1] in names and where.get("account", pair[0]) == pair[0]]
        assert found, "nothing modified"
        return [self.associations["/".join(pair)] for pair in found]

    def _shown_association(self, name):
        account, _, user = name.partition("/")
        row = {field: value for field, value in self.associations[name].items() if value}
        above = {}
        if name != "root":
            above = self._shown_association(account if user else row.get("ParentName", "root"))
        for field in INHERITED:
            own = row.get(field, "")
            row[field] = _modified(field, above.get(field, ""), "", own) if own else above.get(field, "")
        return {"Cluster": self.config["ClusterName"], "Account": account, "User": user} | row

    # The snapshot

    def collect(self):
        config = self.config | {"SLURM_VERSION": f"{self.version}.1"}
        if config["PriorityType"] == "priority/basic":  # scontrol then shows no other setting of priorities
            config = _without(config, [key for key in config if re.match("Priority(?!Type)", key)])
        nodes = []
        for host, line in self.nodes.items():
            shown = {"NodeName": host, "CPUEfctv": line["CPUs"]} | _without(line, ["CPUs", "SuspendTime"])
            nodes.append(
                shown | ({"SuspendTime": self.suspend_time(host)} if self.version >= "26.05" else {})
            )
        partitions = [{"PartitionName": name} | line for name, line in self.partitions.items()]
        files = {
            "snapshot": ["Format=1", "Cluster=vega", f"Version={self.version}.1", "Since=0", "Until=86400"],
            "config": [f"{key} = {value}" for key, value in config.items()],
            "nodes": _records(nodes),
            "partitions": _records(partitions),
            "qos": _table([{"Name": name} | row for name, row in self.qos.items()], ("Name", *QOS_FIELDS)),
            "associations": _table(
                map(self._shown_association, self.associations),
                ("Cluster", "Account", "User", *ASSOCIATION_FIELDS),
            ),
        }
        (self.folder / "jobs").mkdir(exist_ok=True)
        for name, lines in files.items():
            (self.folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
        return self.folder


def _modified(field, old, sign, value):
    if field == "GraceTime":  # given in seconds, and shown as a time
        return f"0:0:{value}"
    if sign:
        flags = set(filter(None, old.split(",")))
        return ",".join(
            sorted(flags | set(value.split(",")) if sign == "+" else flags - set(value.split(",")))
        )
    if "TRES" in field:
        amounts = dict(item.split("=") for item in f"{old},{value}".split(",") if item)
        return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount != "-1")
    return "" if value == "-1" else value


def _only(pairs, keys):
    return {key: value for key, value in pairs.items() if key in keys}


def _without(pairs, keys):
    return {key: value for key, value in pairs.items() if key not in keys}


def _records(records):
    return [" ".join(f"{key}={value}" for key, value in record.items()) for record in records]


def _table(rows, fields):
    return ["|".join(fields), *("|".join(str(row.get(field, "")) for field in fields) for row in rows)]
