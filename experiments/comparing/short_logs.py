"""When a log is too short to judge any change by. Sweeps and `advise` then give no advice."""

from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.workloads.units import DAY, counted, format_duration

_SHORTEST_LOG = DAY
_FEWEST_JOBS = 30


def too_short(baseline: ResultTables) -> str:
    """A sentence that says so if the baseline measures too little time or too few jobs, or else ""."""
    begin, end = baseline.summary["window"]
    jobs = baseline.metrics["jobs"]
    if end - begin >= _SHORTEST_LOG and jobs >= _FEWEST_JOBS:
        return ""
    size = f"{counted(jobs, 'job')} over {format_duration(end - begin)}"
    return f"The log has {size}, which is too little to go by."
