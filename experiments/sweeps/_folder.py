"""A sweep's folder. Its last good report outlives a sweep that fails, or that is for another log."""

import shutil
from dataclasses import replace
from pathlib import Path

from batchcast.experiments.files.output import endings, output_folder
from batchcast.experiments.reporting.page.render import page
from batchcast.experiments.reporting.sources import gather, log_files, log_identity
from batchcast.experiments.runs.result import Result
from batchcast.experiments.runs.sweep_result import SweepResult
from batchcast.experiments.sweeps.journal import Journal
from batchcast.workloads.errors import InputError

REPORT = "report.html"
_DIFF = "slurm.conf.diff"  # the advice, if it is a change to the site's own file
_INCOMPLETE = "incomplete"  # where a sweep with failed runs goes, if the folder holds a better one


def choose(out: Path | None, name: str, log: dict[str, str]) -> Path:
    """`out`, or else the first of results/NAME-sweep, NAME-sweep-2 and so on that is not another log's.

    `log` has the hash of each of the log's files, by path.
    """
    if out is None:
        folders = (Path("results", f"{name}-sweep{ending}") for ending in endings())
        return next(folder for folder in folders if not _other_log(folder, log))
    if other := _other_log(out, log):
        raise InputError(f"{out} holds a sweep of another log, {other}; choose another folder with --out")
    return out


def publish(result: SweepResult, journal: Journal) -> SweepResult:
    """Write the table and the page beside the journal, all at once. `result` is in the journal's folder."""
    out = journal.folder
    earlier = _earlier(out)
    any_finished = result.runs["error"].isna().any()
    is_worse = earlier is not None and (not any_finished or len(result.failures) > len(earlier.failures))
    if is_worse:
        kept = f"Runs failed, so the earlier report stays as it is, and this sweep is in {_INCOMPLETE}/."
        result = replace(result, notes=[*result.notes, kept], folder=out / _INCOMPLETE)
    text = page(gather(result)) if any_finished else None
    with output_folder(out, "sweep", keep_old=not is_worse and _log_has_changed(earlier, result)) as new:
        if is_worse:
            leave_out = shutil.ignore_patterns(_INCOMPLETE, ".batchcast*")
            shutil.copytree(out, new, ignore=leave_out, dirs_exist_ok=True)
        else:
            journal.copy(new, result.result_folders)
        target = new / result.folder.relative_to(out)
        target.mkdir(exist_ok=True)
        result.save(target)
        if text:
            (target / REPORT).write_text(text, "utf-8")
        changes = result.advice.slurm_conf if result.advice else []
        if any(line.startswith("--- ") for line in changes):
            (target / _DIFF).write_text("\n".join(changes) + "\n", "utf-8")
    return SweepResult.load(result.folder)


def _earlier(folder: Path) -> SweepResult | None:
    """The sweep that a folder holds, if any of its runs finished."""
    sweep = SweepResult.load(folder) if SweepResult.is_sweep(folder) else None
    return sweep if sweep and sweep.results else None


def _summary(sweep: SweepResult | None) -> dict | None:
    """That of the baseline, or of the first variant that finished."""
    folders = [folder for folder in sweep.results.values() if folder.is_dir()] if sweep else []
    return Result.load(folders[0]).summary if folders else None


def _other_log(folder: Path, log: dict[str, str]) -> str:
    """The name of the log that a folder's sweep is for, unless that is this log, if moved or grown."""
    summary = _summary(_earlier(folder))
    if not summary:
        return ""
    theirs = log_files(summary)
    in_common = theirs.keys() & log.keys() or set(theirs.values()) & set(log.values())
    both_synthetic = not theirs and not log
    return "" if in_common or both_synthetic else summary["workload"]["name"]


def _log_has_changed(earlier: SweepResult | None, result: SweepResult) -> bool:
    before = _summary(earlier)
    now = before and _summary(result)
    return bool(before and now and log_identity(before) != log_identity(now))
