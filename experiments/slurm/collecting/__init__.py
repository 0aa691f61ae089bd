"""Take a snapshot of a Slurm site.

The work is done by one shell script, made from the list in `queries`. `collect` runs it, and `collect_script`
gives it to those whose login node has no batchcast. So the two can't give different snapshots.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from datetime import date
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from batchcast.experiments.files.output import check_replaceable, output_folder
from batchcast.experiments.slurm.collecting import _queries
from batchcast.experiments.slurm.collecting._anonymising import write_anonymised
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.privacy import note_source
from batchcast.workloads.slurm import damage, snapshot
from batchcast.workloads.slurm.snapshot import Snapshot
from batchcast.workloads.table.moments import parse_moment
from batchcast.workloads.units import DAY

_KIND = "collect"
_BAD_INPUT = 2  # the script's exit code when it refuses to start


def collect(
    out: str | os.PathLike[str] = "snapshot",
    since: str | date = "90d",
    anonymise: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Snapshot:
    """Write a snapshot of the Slurm site that this machine belongs to. It only reads from Slurm.

    After an interruption, the same call goes on where it stopped.

    Args:
        out: The snapshot's folder. One that is already there is kept as OUT.old.
        since: The first day, as a date or as a duration before now.
        anonymise: Whether to replace every name by a pseudonym.
        progress: Called with the days of jobs fetched, and the days in all.

    Returns:
        The snapshot. Its `left_out` names what could not be read.

    Examples:
        On a login node:

        >>> collect("site", since="2026-03-01").left_out  # doctest: +SKIP
        []
    """
    folder = Path(out).resolve()
    check_replaceable(folder, _KIND)
    _run(_script(folder, since, standalone=False), progress)
    work = folder.with_name(f"{folder.name}.partial")
    if anonymise:
        anonymise_snapshot(work, folder)
    else:
        with output_folder(folder, _KIND, keep_old=True) as new:
            _copy(work, new)
    shutil.rmtree(work / ".progress")  # first, so that it never vouches for a day that is half deleted
    shutil.rmtree(work)
    return Snapshot(out)


def collect_script(out: str | os.PathLike[str] = "snapshot", since: str | date = "90d") -> str:
    """Give what `collect` does as a script, for a login node that has no batchcast.

    Args:
        out: The folder that the script writes.
        since: The first day, as a date or as a duration before the script is run.

    Returns:
        The script. It needs only a shell, awk, GNU's tools and Slurm's commands.

    Examples:
        >>> script = collect_script(since="30d")
        >>> script.splitlines()[0]
        '#!/bin/sh'
    """
    return _script(Path(out), since, standalone=True)


def anonymise_snapshot(source: str | os.PathLike[str], out: str | os.PathLike[str]) -> Snapshot:
    """Copy a snapshot with a pseudonym for every name, the same one in all files.

    Args:
        source: The snapshot's folder.
        out: The folder for the copy. A snapshot that is already there is kept as OUT.old.

    Returns:
        The copy.

    Examples:
        A snapshot of no jobs stands in for one from `collect`:

        >>> Path("site/jobs").mkdir(parents=True)
        >>> _ = Path("site/snapshot.txt").write_text("Format=1\\nCluster=vega\\nSince=0\\nUntil=0\\n")
        >>> anonymise_snapshot("site", "shared").about["cluster"] == "vega"
        False
    """
    original = Snapshot(source)
    with output_folder(Path(out), _KIND, keep_old=True) as new:
        write_anonymised(original, new)
    return Snapshot(out)


def _copy(work: Path, target: Path) -> None:
    """Copy the script's folder, without its notes of progress. Unlike copytree, stop at a full disk."""
    note_source(work)
    for path in sorted(work.rglob("*")):
        name = path.relative_to(work)
        if name.parts[0].startswith("."):
            continue
        if path.is_dir():
            (target / name).mkdir()
        else:
            shutil.copyfile(path, target / name)


def _script(out: Path, since: str | date, standalone: bool) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        comment_start_string="{##",  # the shell uses "{#" itself
    )
    environment.filters["quote"] = shlex.quote
    return environment.get_template("collect.sh.jinja").render(
        out=str(out),
        since=_for_date_command(since),
        standalone=standalone,
        site=_queries.SITE,
        usage=_queries.USAGE,
        usage_days=_queries.USAGE_DAYS,
        jobs=_queries.JOBS,
        job_fields=_queries.JOB_FIELDS,
        delimiter=snapshot.JOB_DELIMITER,
        secret_words=_queries.SECRET_WORDS,
        quiet_days=snapshot.QUIET_DAYS,
        about=snapshot.ABOUT,
        contents=damage.CONTENTS,
        format=snapshot.FORMAT,
    )


def _for_date_command(since: str | date) -> str:
    """A date or a duration before now, as `date -d` reads it. Slurm's "now-30days" is a duration too."""
    if isinstance(since, str) and since.strip().isdecimal():
        raise InputError(f'since: {since!r} has no unit; write it like "30d" or "2026-03-01"')
    try:
        moment = parse_moment(since.removeprefix("now-") if isinstance(since, str) else since)
    except ValueError as error:
        raise InputError(f"since: {error}") from None
    if isinstance(moment, str):
        return moment if "T" in moment else f"{moment}T00:00:00"
    return f"{moment / DAY:.0f} days ago" if moment % DAY == 0 else f"{moment:.0f} seconds ago"


def _run(script: str, progress: Callable[[int, int], None] | None) -> None:
    """Run the script, and turn what it says into progress or an error."""
    last_line = ""
    with subprocess.Popen(
        ["/bin/sh", "-c", script], stderr=subprocess.PIPE, text=True, errors="replace"
    ) as shell:
        try:
            for line in shell.stderr or ():
                last_line = line.strip()
                if progress and (days := re.search(r"day (\d+) of (\d+)$", last_line)):
                    progress(int(days[1]), int(days[2]))
        except BaseException:
            shell.terminate()
            raise
    if shell.returncode:
        error = InputError if shell.returncode == _BAD_INPUT else RunError
        raise error(last_line.removeprefix("error: "))
