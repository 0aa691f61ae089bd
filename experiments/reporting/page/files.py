"""Choose where a report goes, and write it there."""

import os
from pathlib import Path

from batchcast.experiments.files.output import output_file, place
from batchcast.experiments.reporting.page.render import page
from batchcast.experiments.reporting.sources import Source, _items, gather
from batchcast.workloads.errors import InputError

NAME = "report.html"


def write_report(source: Source, out: Path | None) -> Path:
    """Write the page to `out`, or else into the first of the folders that it is about."""
    if out is not None and out.is_dir():
        raise InputError(f"{out} is a folder; name a file, such as {out / NAME}")
    text = page(gather(source))
    folders = [Path(item) for item in _items(source) if isinstance(item, str | os.PathLike)]
    with place(out or next(iter(folders), None), "report") as target:
        file = out or target / NAME
        in_its_own_folder = any(file.resolve() == folder.resolve() / NAME for folder in folders)
        with output_file(file, attached=in_its_own_folder) as draft:
            draft.write_text(text, "utf-8")
    return file
