"""Finished runs, kept in the sweep's folder as they come, so that a later sweep need not redo them."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from batchcast.experiments.comparing.noise import Profile
from batchcast.experiments.files.output import check_replaceable, claim_folder, output_files
from batchcast.experiments.sweeps._versions import file_version
from batchcast.experiments.sweeps.work import Outcome
from batchcast.workloads.errors import RunError
from batchcast.workloads.hidden_paths import with_paths

FILE = "finished.jsonl"


class Journal:
    """A line for each run. It is written after the run's result folder, so a line vouches for the folder."""

    def __init__(self, folder: Path, kind: str = "sweep") -> None:
        check_replaceable(folder, kind)
        self.kind = kind  # the command whose folder it is
        self.folder = folder
        self.outcomes: dict[str, Outcome] = {}
        self._files: dict[str, list[str]] = {}
        with suppress(FileNotFoundError), (folder / FILE).open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError, KeyError):  # a line that a kill cut short
                    self._remember(json.loads(with_paths(line.decode())))
        self._forget_stale_runs()

    def open(self) -> None:
        """Make the folder, ready for `add`."""
        claim_folder(self.folder, self.kind, FILE)

    def has(self, key: str, whole: bool) -> bool:
        """Whether a run is finished and, if `whole`, has its result folder too."""
        if key not in self.outcomes or not whole:
            return key in self.outcomes
        files = self._files[key]
        return bool(files) and all((self.result_folder(key) / name).is_file() for name in files)

    def result_folder(self, key: str) -> Path:
        return self.folder / "results" / key

    def add(self, outcome: Outcome) -> None:
        """Store a finished run."""
        if outcome.files:
            with output_files(self.result_folder(outcome.key), list(outcome.files), attached=True) as drafts:
                for name, content in outcome.files.items():
                    (drafts / name).write_bytes(content)
        profile = outcome.profile and vars(outcome.profile)
        record = vars(outcome) | {"files": list(outcome.files), "profile": profile}
        try:
            with (self.folder / FILE).open("a", encoding="utf-8") as lines:
                lines.write("\n" + json.dumps(record))  # a new line first, in case the last was cut short
        except OSError as error:
            raise RunError(f"cannot write {self.folder}: {error.strerror}") from error
        self._remember(record)

    def copy(self, target: Path, result_folders: Iterable[Path]) -> None:
        """Carry the journal and these result folders over to the folder that will replace this one."""
        with suppress(FileNotFoundError):  # no run has finished yet
            shutil.copyfile(self.folder / FILE, target / FILE)
        for folder in result_folders:
            copy = target / folder.relative_to(self.folder)
            shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".batchcast*"))

    def _remember(self, record: dict) -> None:
        outcome = Outcome(**record)
        self.outcomes[outcome.key] = replace(outcome, files={}, profile=Profile(**record["profile"]))
        self._files[outcome.key] = record["files"]

    def _forget_stale_runs(self) -> None:
        """Those for which a plug-in imported or read a file that has changed since."""
        version_now = cache(file_version)
        for key, outcome in list(self.outcomes.items()):
            if any(version_now(file) != version for file, version in outcome.plugin_files.items()):
                del self.outcomes[key]
