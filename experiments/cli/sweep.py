"""`batchcast sweep`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli._app import app, console, note, printable, progress_bar, short_path
from batchcast.experiments.cli._options import Dask, Trace, Workers, set_option
from batchcast.experiments.scenarios.settings import parse_settings

if TYPE_CHECKING:
    from batchcast.experiments.reporting.comparison import Comparison
    from batchcast.experiments.runs.sweep_result import SweepResult

_MAX_ROWS = 30
_TABLE_WIDTH = 100
_TITLE_WIDTH = 8
_NAME_WIDTH = 30
_UNCLEAR = "unclear"


@app.command()
def sweep(
    scenario: Annotated[Path, typer.Argument(help="A TOML scenario with variants, a grid or repeats.")],
    settings: Annotated[list[str] | None, set_option("sweep.repeats=5")] = None,
    trace: Trace = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, results/NAME-sweep.")] = None,
    workers: Workers = None,
    dask: Dask = None,
) -> None:
    """Run a scenario's variants and compare them with its baseline. Run it again to resume or widen it."""
    with progress_bar("Sweeping") as progress:
        from batchcast.experiments.sweeps import runner

        synthetic = dict.fromkeys(["workload.days", "workload.jobs", "workload.profile"])
        keys = {"workload.trace": trace, **synthetic} if trace else {}
        keys |= parse_settings(settings or [])
        result = runner.sweep(scenario, out=out, settings=keys, workers=workers, dask=dask, progress=progress)
    _show(result)
    if len(result.failures):
        raise typer.Exit(1)


def _show(result: "SweepResult") -> None:
    """Print a sweep's warnings, its table, its advice and its files."""
    from batchcast.experiments.reporting.sources import gather
    from batchcast.experiments.reporting.words.amounts import plain

    for line in result.notes:
        note(f"note: {line}")
    if result.results:
        comparison = gather(result)
        _show_context(result, comparison)
        _show_table(comparison)
        _show_moved_jobs(comparison)
    if result.advice:
        for line in ("", *result.advice.sentences, ""):
            typer.echo(printable(plain(line)))
        for line in result.advice.slurm_conf:  # a diff applies only with its tabs
            typer.echo("\t".join(map(printable, line.split("\t"))))
    folder = short_path(result.folder)
    typer.echo(f"\nTable   {printable(folder / 'runs.parquet')}")
    for label, name in (("Groups", "groups.parquet"), ("Report", "report.html"), ("Diff", "slurm.conf.diff")):
        if (folder / name).exists():
            typer.echo(f"{label:8}{printable(folder / name)}")
    for variant, repeat, error in result.failures.itertuples(index=False):
        note(f"error: {variant}, repeat {repeat}: {error}")


def _show_context(result: "SweepResult", comparison: "Comparison") -> None:
    """The reasons for doubt, what the table is about, and how near the baseline is to the log."""
    from batchcast.experiments.reporting.words import cautions, fidelity
    from batchcast.experiments.reporting.words.amounts import plain
    from batchcast.experiments.reporting.words.ranges import RANGE_NOTE
    from batchcast.experiments.runs.causes import main_causes
    from batchcast.experiments.runs.doubts import main_notes
    from batchcast.workloads.units import counted

    for line in cautions.warnings(comparison) + cautions.cautions(comparison):
        note(f"warning: {plain(line)}")
    for line in main_notes(comparison.subject.result or comparison.reference)[0]:
        note(line)
    workload = comparison.summary["workload"]
    typer.echo(f"Workload: {printable(workload['name'])}, {counted(workload['jobs'], 'job')}")
    typer.echo(printable(fidelity.statement(comparison)))
    if command := fidelity.remedy(comparison):
        typer.echo(f"To fit the scenario to the log, run: {printable(command)}")
    if causes := main_causes(comparison.reference):
        typer.echo(f"Time waited in the baseline: {printable(causes)}")
    repeats = result.runs["repeat"].nunique()
    means = f"Means of {repeats} repeats. " if repeats > 1 else ""
    typer.echo(f"{means}+- is the 95% interval of a change from the baseline. {RANGE_NOTE}\n")


def _show_table(comparison: "Comparison") -> None:
    """The report's table. Further lines have the changes' ranges."""
    from batchcast.experiments.reporting.words import tables
    from batchcast.experiments.reporting.words.amounts import NO_CLEAR_DIFFERENCE, plain, words

    shown = comparison.some(_MAX_ROWS)
    columns = {}
    for metric in tables.columns(comparison, shown):
        cells = (tables.cell(variant, metric, comparison) for variant in shown)
        lines = ([cell.text, *_further_lines(metric, cell.detail)] for cell in cells)
        title = textwrap.fill(plain(words(metric)), _TITLE_WIDTH, break_long_words=False)
        columns[title] = [plain("\n".join(map(printable, each))) for each in lines]
    _print_columns([printable(variant.name) for variant in shown], columns)
    if any(_UNCLEAR in text.splitlines() for texts in columns.values() for text in texts):
        typer.echo(f"{_UNCLEAR}: {NO_CLEAR_DIFFERENCE} from the baseline, since luck could explain it.")
        if not comparison.follows_log:
            typer.echo("To detect smaller changes, raise sweep.repeats and set workload.jitter.")
    if len(shown) < len(comparison.variants):
        typer.echo(f"({len(shown)} of {len(comparison.variants):,} variants; runs.parquet has them all)")


def _show_moved_jobs(comparison: "Comparison") -> None:
    from batchcast.experiments.reporting.words.amounts import plain
    from batchcast.experiments.reporting.words.groups import moved_sentences

    for line in moved_sentences(comparison, comparison.some(_MAX_ROWS)):
        typer.echo(textwrap.fill(printable(plain(line)), _TABLE_WIDTH))


def _further_lines(metric: str, detail: str) -> list[str]:
    from batchcast.experiments.comparing.noise import WAIT
    from batchcast.experiments.reporting.words.amounts import NO_CLEAR_DIFFERENCE

    if metric == WAIT or "±" in detail or " to " in detail or detail == NO_CLEAR_DIFFERENCE:
        return detail.replace(NO_CLEAR_DIFFERENCE, _UNCLEAR).splitlines()
    return []


def _print_columns(names: list[str], columns: dict[str, list[str]]) -> None:
    """In as many tables as it takes, so that no figure is cut."""
    from rich.table import Column, Table

    width = min(console().width, _TABLE_WIDTH) if console().is_terminal else _TABLE_WIDTH
    screen = type(console())(width=width, markup=False, emoji=False, highlight=False)
    name_width = min(max(map(len, ["variant", *names])), _NAME_WIDTH)
    parts: list[list[str]] = []
    room = 0
    for title, texts in columns.items():
        needed = 2 + max(map(len, "\n".join([title, *texts]).splitlines()))
        if needed > room:
            parts.append([])
            room = screen.width - name_width
        parts[-1].append(title)
        room -= needed
    for titles in parts:
        heads = (Column(title, justify="right", no_wrap=True) for title in titles)
        table = Table(Column("variant", overflow="fold"), *heads, box=None, pad_edge=False)
        for row in zip(names, *(columns[title] for title in titles), strict=True):
            table.add_row(*row)
        screen.print(table)
        if titles is not parts[-1]:
            screen.print()
