"""One self-contained page for a run, a comparison or a sweep. Its plots are in `plots`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from batchcast.experiments.reporting.sources import Source


def report(folders_or_results: "Source", out: str | os.PathLike[str] | None = None) -> Path:
    """Write one HTML page that describes a run or a sweep, or compares several runs.

    Args:
        folders_or_results: Results, a sweep, their folders, or a folder of result folders. The first result
            is the baseline, and the keys of a mapping name its results.
        out: The page's file. By default it is report.html in the first folder, or else in a new folder under
            results/. It replaces only an earlier report.

    Returns:
        The page's path.

    Examples:
        >>> from batchcast.experiments import report, run
        >>> report(run({"workload": {"days": 1}}), "day.html").name
        'day.html'
    """
    from batchcast.experiments.reporting.page.files import write_report

    return write_report(folders_or_results, None if out is None else Path(out))


def notebook_html(result: "Source") -> str:
    """The answer, the main figures and one plot, as a fragment of HTML that loads nothing.

    Args:
        result: Results, a sweep or their folders, as for `report`.

    Returns:
        Text for `IPython.display.HTML`.

    Examples:
        >>> from batchcast.experiments import run
        >>> "The cluster is" in notebook_html(run({"workload": {"days": 1}}))
        True
    """
    from batchcast.experiments.reporting.page.render import notebook
    from batchcast.experiments.reporting.sources import gather

    return notebook(gather(result))
