"""What a run gives, in memory and as a folder."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from batchcast.experiments.files.output import output_folder
from batchcast.workloads.errors import InputError
from batchcast.workloads.privacy import note_source

# The tables of earlier formats open as they are. The waits of 1 and 2 hold the time that killed attempts ran,
# and 1 lacks wait_causes.
FORMAT = 3


@dataclass(eq=False, repr=False)
class ResultTables:
    """A summary and its tables. docs/reference/results.md defines every key and column."""

    summary: dict[str, Any]
    jobs: pd.DataFrame
    attempts: pd.DataFrame
    timeline: pd.DataFrame
    node_samples: pd.DataFrame
    replay: pd.DataFrame | None = None  # if the log has recorded starts
    memory_advice: pd.DataFrame | None = None  # if it has measured peaks
    placements: pd.DataFrame | None = None  # with detail
    node_states: pd.DataFrame | None = None
    wait_causes: pd.DataFrame | None = None

    @property
    def name(self) -> str:
        """The scenario's name, or else that of its file or log."""
        return self.summary["name"]

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures of the measured window, by name."""
        return self.summary["metrics"]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the result folder. It appears whole or not at all, and replaces only an earlier result."""
        with output_folder(Path(folder), "run") as scratch:
            self.write(scratch)

    def write(self, folder: Path) -> None:
        """Write the files into a folder that the caller keeps whole."""
        folder.mkdir(parents=True, exist_ok=True)
        tables = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        tables = {name: table for name, table in tables.items() if table is not None}
        with ThreadPoolExecutor(2) as threads:  # the jobs take as long as all the rest
            files = [folder / f"{name}.parquet" for name in tables]
            list(threads.map(_write_table, tables.values(), files))
        (folder / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n", "utf-8")

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a result folder."""
        file = Path(folder) / "summary.json"
        if not file.is_file():
            raise InputError(f"{folder} is not a batchcast result: it has no summary.json")
        note_source(folder)
        note_source(file)
        try:
            summary = json.loads(file.read_text("utf-8"))
            if summary["format"] > FORMAT:
                raise ValueError(
                    f"its format is {summary['format']}, from a later release; upgrade batchcast"
                )
            _move_checkpoint(summary["scenario"])
            tables = {}
            for field in fields(cls)[1:]:
                file = file.with_name(f"{field.name}.parquet")
                if field.default is not None or file.exists():
                    tables[field.name] = pd.read_parquet(file)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file}: cannot be read as part of a result: {error}") from None
        return cls(summary, **tables)


def _move_checkpoint(scenario: dict[str, Any]) -> None:
    """Before format 3 the interval was a key of [memory]. Moving it lets the scenario run again."""
    if interval := scenario.get("memory", {}).pop("checkpoint", None):
        scenario["checkpoints"] = {"interval": interval}


def _write_table(table: pd.DataFrame, file: Path) -> None:
    repetitive = list(table.select_dtypes(["category", "integer"]))
    table.to_parquet(file, index=False, use_dictionary=repetitive, write_statistics=False)  # it is read whole
