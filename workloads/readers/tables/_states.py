"""How a job ended, from the words or exit codes in a table."""

import re

import pandas as pd

from batchcast.workloads.readers import slurm
from batchcast.workloads.readers.tables._names import EXIT_CODES, title_key
from batchcast.workloads.readers.text.values import each

# In lower case without separators. Slurm's own words are read as well.
_SPELLINGS = {
    "completed": "completed done success successful succeeded complete finished completedsuccessfully "
    "pass passed ok cd",
    "failed": "failed fail failure exit error errored crash crashed",
    "cancelled": "cancelled canceled cancel killed aborted ca",
    "timed_out": "timedout timeout timelimit timelimitexceeded deadlineexceeded to",
    "out_of_memory": "outofmemory oom oomkilled",
    "node_failed": "nodefailed nodefail nodefailure nf",
    "preempted": "preempted evicted pr",
}
_STATES = {word: state for state, words in _SPELLINGS.items() for word in words.split()}


def read_states(texts: pd.Series, title: str) -> pd.Series:
    """Our names for the states in a column, or null. Only under a title like "exit code" do numbers count."""
    has_codes = title_key(title) in EXIT_CODES

    def state(text: str) -> str | None:
        if has_codes and re.fullmatch(r"-?\d+(\.0|:\d+)?", text):
            return "failed" if text.strip("0.:") else "completed"
        return _STATES.get(re.sub("[-_ ]", "", text.lower())) or slurm.state(text)

    return each(texts, state, "str")
