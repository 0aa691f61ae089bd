"""LSF's requests for memory and GPUs, like "rusage[mem=8GB/host]".

A request is made of terms. A simple one has one term, for the whole job. A compound one, like
"2*{rusage[mem=8]} + 4*{rusage[mem=1]}", has a term for each run of the job's slots. Where a term names no
unit or scope, these are settings of the site that the log doesn't record.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from batchcast.workloads.limits import MAX_CORES
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.fields import extract
from batchcast.workloads.readers.text.values import each, numbers, positive, whole_job
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.units import MIB_IN

_SCOPES = {"job": "job", "host": "node", "task": "core"}
_PART = re.compile(r"(?:(\d{1,9})\s*\*\s*)?\{([^{}]*)\}")


def parse_terms(jobs: pd.DataFrame, requests: pd.Series, host_lists: pd.Series) -> pd.DataFrame:
    """A row for each term that reserves anything, under its job's place, with its `cores` and `nodes`."""
    terms = jobs[["cores", "nodes", "memory_peak_mib"]].assign(text=requests)
    terms = terms[requests.str.contains("rusage", regex=False)]
    is_compound = terms["text"].str.contains("{", regex=False)
    parts = [
        (place, *part)
        for place, text in terms["text"][is_compound].items()
        for part in _parts(text, host_lists[place])
    ]
    if parts:
        compound = pd.DataFrame(parts, columns=["place", "text", "cores", "nodes"]).set_index("place")
        terms = pd.concat([terms[~is_compound], compound])
    terms = terms.rename_axis("place").reset_index()
    texts = terms.pop("text")
    memory = extract(texts, r"rusage\[(?:[^\]]*?[:, ])??mem=(?P<value>\([^)]*\)[^:,\]|]*|[^:,\]|]+)")
    gpus = extract(
        texts, r"rusage\[(?:[^\]]*?[:, ])??ngpus(?:_physical|_excl_[pt]|_shared)?=(?P<value>[^:,\]|]+)"
    )
    gpu_count = numbers(extract(gpus, r"^(?P<value>[\d.]+)"))
    return terms.assign(
        figure=each(memory, _largest_number),  # a request in phases is like "mem=(50 200)"
        unit_mib=each(extract(memory.str.upper(), r"[\d) ](?P<value>[KMGTP])"), MIB_IN.get),
        scope=_scopes(memory),
        gpus=_totals(gpu_count, _scopes(gpus).fillna("node"), terms),
    )


def _parts(request: str, host_list: str) -> Iterator[tuple[str, int, int]]:
    """Each part's text, with how many slots and hosts it has. One without a count has the rest."""
    entries = re.findall(r'"(?:(\d{1,9})\*)?([^"]*)"', host_list)
    ends = np.cumsum([int(count or 1) for count, _ in entries])
    first_choice = re.split(r"(?<=\})\s*\|\|", request)[0]
    slots = int(ends[-1]) if entries else 0
    first = 0
    for count, text in _PART.findall(first_choice):
        end = min(first + int(count or MAX_CORES), slots)
        covering = entries[np.searchsorted(ends, first, "right") : np.searchsorted(ends, end) + 1]
        if end > first:
            yield text, end - first, len({host for _, host in covering})
        first = end


def _largest_number(text: str) -> float | None:
    return max(map(float, re.findall(r"[0-9]+\.?[0-9]*", text)), default=None)


def _scopes(amounts: pd.Series) -> pd.Series:
    return each(extract(amounts, r"/(?P<value>job|host|task)"), _SCOPES.get, "str")


def _totals(amounts: pd.Series, scopes: pd.Series, terms: pd.DataFrame) -> np.ndarray:
    totals = [whole_job(amounts, scope, terms["cores"], terms["nodes"]) for scope in _SCOPES.values()]
    return np.select([scopes == scope for scope in _SCOPES.values()], totals)


def job_requests(terms: pd.DataFrame, options: ReadOptions, facts: Facts) -> pd.DataFrame:
    """Each job's requests by its place. The options, or else the whole log, give units and scopes."""
    asks = terms["figure"] > 0
    unit = options.memory_unit or _guess_unit(terms[asks & terms["unit_mib"].isna()], facts)
    terms = terms.assign(mib=terms["figure"] * terms["unit_mib"].fillna(MIB_IN[unit[0]]))
    scope = options.memory_scope or _guess_scope(terms[asks & terms["scope"].isna()], facts)
    scopes = terms["scope"].fillna(scope)
    by_job = terms.assign(
        memory_requested_mib=_totals(terms["mib"], scopes, terms),
        memory_per_core=(scopes == "core").astype(float).where(asks),
    ).groupby("place")
    requests = by_job[["memory_requested_mib", "gpus"]].sum(min_count=1)
    return requests.assign(memory_per_core=by_job["memory_per_core"].min())


def _guess_unit(asked: pd.DataFrame, facts: Facts) -> str:
    """MB, unless the figures are far too small or too large for that beside the measured peaks."""
    peaks = positive(asked["memory_peak_mib"])
    ratios = (peaks / asked["cores"] / asked["figure"]).dropna()
    ratio = ratios.median() if len(ratios) else np.nan
    figure = asked["figure"].median()
    unit = "MB"
    if figure <= 2_048 and (ratio > 4 or (asked["figure"].max() <= 64 and not ratio < 1)):
        unit = "GB"
    elif figure >= 2**19 and not ratio > 0.004:
        unit = "KB"
    if len(asked):
        facts.assume(
            f"LSF doesn't record the unit of rusage[mem]; by the requests and peaks it is {unit}. "
            "memory_unit changes that."
        )
    return unit


def _guess_scope(asked: pd.DataFrame, facts: Facts) -> str:
    """Per host, unless many parallel jobs used more than that would have given them."""
    parallel = asked[asked["cores"] > 1]
    measured = parallel[parallel["memory_peak_mib"] > 0]
    over = measured["memory_peak_mib"] > 1.1 * measured["mib"] * measured["nodes"]
    scope = "core" if over.mean() > 0.2 else "node"
    if len(parallel):
        facts.assume(
            f"LSF doesn't record the scope of rusage[mem]; it is taken to be per {scope}, as "
            f"{over.sum():,} of {len(measured):,} measured parallel jobs used more than that per node. "
            "memory_scope changes that."
        )
    return scope
