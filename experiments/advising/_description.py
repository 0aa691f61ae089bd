"""The site as its log records it, with the replay beside that. Advice and plans both show it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from markupsafe import Markup

from batchcast.experiments.advising import _stops
from batchcast.experiments.advising._study import Study
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.page import render
from batchcast.experiments.reporting.page.pictures import Picture, all_drawn
from batchcast.experiments.reporting.plots import site_plots
from batchcast.experiments.reporting.words.amounts import MAX_NAME, shortened
from batchcast.experiments.runs import fidelity
from batchcast.experiments.runs.summary import cluster_size
from batchcast.workloads.units import HOUR, WEEK, counted, format_duration

_LONGEST_BY_DAY = 6 * WEEK
_MOST_PARTITIONS = 8
_FEWEST_JOBS = 10  # of a size, to judge the replay by


def describe(study: Study, comparison: Comparison) -> Markup:
    """A section of a page: the use of the cluster over time, and who waits."""
    site = _Figures(study)
    paragraphs = [" ".join(part) for part in (site.overall(), site.who_waits(), site.which_waits())]
    section = render.template(Path(__file__).with_name("description.html")).render(
        title="What the log recorded" if study.is_checked else "The site today, in the replay",
        paragraphs=[text for text in paragraphs if text],
        pictures=all_drawn(site.pictures(), comparison),
        stops=_stops.table(study),
    )
    return Markup(section)


class _Figures:
    """The sentences give the log's own figures, or else the replay's."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._period = "day" if study.span <= _LONGEST_BY_DAY else "week"
        self._unit = study.unit
        schedule = "recorded" if study.is_checked else "simulated"
        _, cores = cluster_size(study.result)
        table = fidelity.breakdown(study.result.jobs, cores, study.result.summary["window"], self._period)
        self._table = table.assign(
            wait=table[f"{schedule}_wait_mean_s"], use=table[f"{schedule}_utilisation"]
        )

    def _rows(self, by: str) -> pd.DataFrame:
        return self._table[self._table["by"] == by].set_index("group")

    def _groups(self, by: str) -> pd.DataFrame:
        """The groups that have measured jobs, under their names for a reader."""
        rows = self._rows(by).query("jobs > 0")
        if by == "cores":
            return rows.rename(index=self._size_name)
        if by == "partition":
            return rows.nlargest(_MOST_PARTITIONS, "jobs").sort_values("wait", ascending=False)
        return rows

    def _size_name(self, span: str) -> str:
        ends = [f"{int(end):,}" for end in span.split("-")]
        return counted(1, self._unit) if span == "1" else f"{'-'.join(ends)} {self._unit}s"

    def overall(self) -> Iterator[str]:
        study = self._study
        if study.result.summary["workload"]["synthetic"]:
            yield "The workload is synthetic, so nothing here is recorded: all is from the replay."
        elif not study.is_checked:
            yield "These jobs have no recorded start times, so all waits and use here are the replay's."
        whole = self._rows("all").iloc[0]
        jobs = counted(whole["jobs"], "job")
        if users := study.jobs["user"].nunique():
            jobs += f" of {counted(users, 'user')}"
        yield f"Over {format_duration(study.span)}, {jobs} used {whole['use']:.0%} of the {self._unit}s."
        # The last period may be a short stub.
        use = self._rows(self._period)["use"].iloc[: int(study.span // fidelity.PERIODS[self._period])]
        if len(use) > 1:
            yield f"The quietest {self._period} had {use.min():.0%}, and the busiest {use.max():.0%}."
        if not whole["wait"] > 0:
            yield "No job waited."
            return
        if not study.is_checked and study.trials.baseline.over_capacity:
            yield "The cluster is over capacity, so the waits here mostly tell how long the log is."
        waits = fidelity.recorded_waits(study.jobs) if study.is_checked else study.jobs["wait"]
        median, tail = map(_within, np.quantile(waits.dropna(), [0.5, 0.95], method="inverted_cdf"))
        yield f"A job waited {format_duration(whole['wait'])} on average."
        yield f"Half started {median}, and 95% {tail}."

    def who_waits(self) -> Iterator[str]:
        if not self._rows("all")["wait"].any():
            return
        yield from _ends(self._groups("cores"), "widest", "smallest")
        yield from _ends(self._groups("length"), "longest", "shortest")
        partitions = self._groups("partition")
        if len(partitions) > 1:
            worst, best = (
                f"{shortened(str(name), MAX_NAME)} ({format_duration(wait)})"
                for name, wait in partitions["wait"].iloc[[0, -1]].items()
            )
            which = "partitions" if self._shows_all_partitions else "busiest partitions"
            yield f"Of the {which}, the mean wait was longest in {worst} and shortest in {best}."

    @property
    def _shows_all_partitions(self) -> bool:
        return len(self._rows("partition").query("jobs > 0")) <= _MOST_PARTITIONS

    def which_waits(self) -> Iterator[str]:
        """Which of the figures for today's wait is which."""
        if not self._study.is_checked:
            return
        recorded = format_duration(self._rows("all")["wait"].iloc[0])
        replayed = format_duration(self._study.result.metrics["wait_mean_s"])
        yield "Changes are tried in a replay: the same jobs, on a model of the cluster."
        yield f"Today's mean wait is {recorded} as recorded, and {replayed} as replayed."
        yield from self._worst_fit()
        yield "Waits elsewhere on this page are replayed, unless they are said to be recorded."

    def _worst_fit(self) -> Iterator[str]:
        """The size of job whose waits the replay gets most wrong. The overall mean can hide that."""
        sizes = self._groups("cores")
        recorded, replayed = sizes["wait"], sizes["simulated_wait_mean_s"]
        gap = (replayed - recorded).abs()
        is_far = (gap > np.minimum(recorded, replayed)) & (gap > HOUR) & (sizes["jobs"] >= _FEWEST_JOBS)
        if len(sizes) > 1 and is_far.any():
            size = gap[is_far].idxmax()
            yield (
                f"The replay is far off for jobs of {size}: {format_duration(replayed[size])} against "
                f"{format_duration(recorded[size])} recorded."
            )

    def pictures(self) -> list[Picture]:
        period = self._period
        over_time = partial(site_plots.over_time, rows=self._rows(period), step=fidelity.PERIODS[period])
        busiest = "" if self._shows_all_partitions else f"The {_MOST_PARTITIONS} with the most jobs."
        splits = (("cores", "size", ""), ("length", "run time", ""), ("partition", "partition", busiest))
        return [
            Picture(
                f"Waits and use, by {period}", "A wait counts where its job was submitted.", over_time, True
            ),
            *(
                Picture(f"Waits by {name}", caption, partial(site_plots.waits, rows=self._groups(by)))
                for by, name, caption in splits
            ),
        ]


def _within(wait: float) -> str:
    return f"within {format_duration(wait)}" if wait else "at once"


def _ends(rows: pd.DataFrame, last: str, first: str) -> Iterator[str]:
    """The waits at both ends of some ordered classes, and in the worst class if that lies between."""
    if len(rows) < 2:
        return

    def named(place: int) -> str:
        return f"({rows.index[place]}; {counted(rows['jobs'].iloc[place], 'job')})"

    waits = [format_duration(wait) for wait in rows["wait"]]
    yield (
        f"The {last} jobs {named(-1)} waited {waits[-1]} on average, and the {first} {named(0)} {waits[0]}."
    )
    worst = int(rows["wait"].argmax())
    if waits[worst] not in (waits[0], waits[-1]):
        yield f"Those of {rows.index[worst]} waited most: {waits[worst]}."
