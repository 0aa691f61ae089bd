"""A run's result as users get it: its tables, and the ways in which it shows itself."""

from batchcast.experiments.runs.result_tables import ResultTables


class Result(ResultTables):
    """What a run gives: `metrics`, `summary`, and DataFrames such as `jobs`, `attempts` and `timeline`.

    docs/reference/results.md defines every key and column. A notebook shows it as a short report.

    Examples:
        >>> from batchcast.experiments import run
        >>> result = run({"workload": {"days": 1}})
        >>> waits_by_user = result.jobs.groupby("user", observed=True)["wait"].mean()
        >>> result.save("monday")
        >>> Result.load("monday").metrics == result.metrics
        True
    """

    def __repr__(self) -> str:
        from batchcast.experiments.runs.summary import figures

        return "\n".join([f"Result {self.name!r}", *(f"  {name}: {text}" for name, text in figures(self))])

    def _repr_html_(self) -> str:
        from batchcast.experiments.reporting import notebook_html

        return notebook_html(self)
