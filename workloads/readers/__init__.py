"""Read job logs of any supported format into a workload."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from batchcast.workloads.table.workload import Workload

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def read(paths: Paths, **options: Any) -> "Workload":
    """Read a job log of any supported format, which is told by its content.

    Args:
        paths: A file, a folder, a glob, a snapshot, "archive:NAME", or a list of these.
        **options: What the log can't say of itself: `format`, `columns`, `timezone`, `date_format`,
            `memory`, `memory_unit` and `memory_scope`, as in a scenario's `[workload]`.

    Returns:
        The jobs that ran. `dropped` counts the other records, and `assumptions` lists each guess.

    Raises:
        InputError: If the log can't be read. The message names the file, the line and the cause.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("jobs.csv").write_text("submit,minutes,cores\\n0,90,16\\n60,5,1\\n")
        >>> read("jobs.csv", columns={"runtime": "minutes"}).jobs["runtime"].tolist()
        [5400.0, 300.0]
    """
    from batchcast.workloads.readers._log import read_log

    return read_log([paths] if isinstance(paths, str | os.PathLike) else list(paths), options)
