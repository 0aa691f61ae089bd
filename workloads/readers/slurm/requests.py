"""What a Slurm job asked for, as far as its id, its TRES and its command line show it.

TRES are Slurm's lists of resources, like "cpu=8,gres/gpu:a100=2,mem=64G". Some requests, such as
--exclusive and --nice, are recorded only in the command line, and not at all if they were in the script.
"""

import re
from typing import Any

import pandas as pd

from batchcast.workloads.readers.text.fields import extract
from batchcast.workloads.readers.text.values import each, flag, numbers

_SHORT_OPTIONS = {"a": "array", "p": "partition", "G": "gpus", "d": "dependency", "b": "begin", "H": "hold"}
# Options that take no value from the next word.
_SHORT_FLAGS = "hEHIKklOQsuvVWXZ"
_LONG_FLAGS = re.compile(
    r"exclusive|nice|hold|parsable|quiet|verbose|wait|requeue|no-\w+|overcommit|oversubscribe|contiguous|pty"
    r"|spread-job|use-min-nodes|get-user-env|ignore-pbs|reboot|label|unbuffered|x11|immediate|propagate|exact"
)
_OF_INTEREST = r" (?:--(?:exclusive|nice|array|partition|reservation|mem|gres|gpus|dep|begin|hold)|-[apGdbH])"
_DEFAULT_NICE = 100


def from_ids(ids: pd.Series) -> dict[str, pd.Series]:
    """The array of "12_3", the heterogeneous job of "12+1", and the throttle in "12_[4-9%2]"."""
    marked = ids[~ids.str.isdigit()]
    found = {
        "array_job": extract(marked, r"^(?P<value>\d+)_(?:\d+$|\[)"),
        "array_throttle": numbers(extract(marked, r"%(?P<value>\d+)\]")),
        "het_job": extract(marked, r"^(?P<value>\d+)\+\d+$"),
    }
    return {name: values.reindex(ids.index) for name, values in found.items()}


def _may_spread(asked_cores: Any, asked_nodes: Any, cores: Any, nodes: Any) -> Any:
    """1 for a job that got the cores that it asked for on more nodes than it asked for, and else NaN."""
    return flag((asked_cores == cores) & (asked_nodes < nodes))


def _resource(tres: pd.Series, name: str) -> pd.Series:
    """The amount of one resource in each list, as text."""
    return extract(tres, f"(?:^|,){name}=(?P<value>[^,]+)")


def gpus(tres: str) -> float:
    """The total, or else the sum over the types of GPU."""
    counts = dict(re.findall(r"gres/gpu(:[^=,]*)?=(\d{1,9})", tres))
    return int(counts[""]) if "" in counts else sum(map(int, counts.values()))


def _gpu_types(requested: pd.Series, given: pd.Series) -> pd.Series:
    """The type that each job asked for. Where its request isn't known, the type that it was given."""
    names_gpus = requested.str.contains("gres/gpu[:=]")
    return each(requested.where(names_gpus, given), _only_type, "str")


def _only_type(resources: str) -> str | None:
    types = set(re.findall(r"\bgpu:([^=,:]+)[=:][1-9]", resources))
    return types.pop() if len(types) == 1 else None


def from_command_lines(jobs: pd.DataFrame) -> pd.DataFrame:
    """What each job's `submit_line` says, in columns of the records. Null where it says nothing."""
    jobs = jobs[jobs["submit_line"].str.contains(_OF_INTEREST)]
    part = extract(jobs["job_id"], r"\+(?P<value>\d{1,4})$").fillna("0")
    codes, distinct = (part + " " + jobs["submit_line"]).factorize()
    found = pd.DataFrame([_requests(text.split()) for text in distinct])
    return found.take(codes).set_axis(jobs.index)


def _requests(words: list[str]) -> dict[str, Any]:
    """From the number of a heterogeneous job's part, and the words of the command."""
    options = _options(words[2:], int(words[0]))
    found: dict[str, Any] = {}
    if options.get("exclusive") in ("", "topo"):  # with "user" or "mcs", the nodes are still shared
        found["exclusive"] = 1
    if "nice" in options and re.fullmatch(r"(-?[0-9]{1,10})?", options["nice"]):
        found["nice"] = int(options["nice"] or _DEFAULT_NICE)
    if throttle := re.search(r"%([0-9]{1,9})$", options.get("array", "")):
        found["array_throttle"] = int(throttle[1])
    if "," in options.get("partition", ""):
        found["partitions_asked"] = options["partition"]
    # sacct leaves Reservation blank for a job that starts in the second in which its reservation begins.
    if re.fullmatch("[^,]+", options.get("reservation", "")):
        found["reservation"] = options["reservation"]
    if "mem" in options or "mem-per-cpu" in options:
        found["memory_per_core"] = int("mem-per-cpu" in options)
    if dependency := options.get("dependency"):
        found["depends_on"] = dependency
    if "begin" in options or "hold" in options:
        found["deferred"] = 1
    typed = [f"gpu:{value}" for name, value in options.items() if name.startswith("gpus")]
    if gpu_type := _only_type(",".join([options.get("gres", ""), *typed])):
        found["gpu_type"] = gpu_type
    return found


def _options(words: list[str], part: int) -> dict[str, str]:
    """The options before the script, by long name. A ":" stands between a heterogeneous job's parts."""
    parts: list[dict[str, str]] = [{}]
    remaining = iter(words)
    for word in remaining:
        if word == ":":
            parts.append({})
            continue
        if not word.startswith("-") or word.startswith("--wrap") or word in ("-", "--"):
            break
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if name.startswith("dep") and "dependency".startswith(name):  # it is often cut short
                name = "dependency"
            takes_next = not equals and not _LONG_FLAGS.fullmatch(name)
        else:
            name = _SHORT_OPTIONS.get(word[1], word[1])
            value = word[2:]
            takes_next = not value and word[1] not in _SHORT_FLAGS
        parts[-1][name] = (next(remaining, "") if takes_next else value).strip("\"'")
    return parts[part] if part < len(parts) else {}
